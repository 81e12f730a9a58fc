/* What the steps of one batch share. */
#pragma once

#include "box-exec/file-record.h"

struct batch {
	FILE *in, *out;
	FILE *later; /* records that wait for the batch's end */
	char failure[400];
	void *linked; /* change.c's */
};

/* Keeps the first failure, with errno as its cause. Returns false. */
bool batch_fail(struct batch *batch, const char *verb, const char *path);

/*
 * Modes bind an owner who is not root. After a call has failed with EACCES, this gives the owner every right to the
 * directories on the way to `path`, and with `itself` the right to read it. Returns whether to try again.
 */
bool rights_borrow(const char *path, bool itself);
void rights_return(void);
