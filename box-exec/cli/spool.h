/* A stream that is held until it is known whether it has to be saved: in memory while it is short, and then on disk. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	SPOOL_MAX_MIB = 64
};

/* Starts as zeros. */
struct spool {
	gint64 total, held; /* in bytes: what was added, and the start of it that was not dropped */
	GString *recent;    /* what follows the file's content */
	bool has_file;
	int file;
	int failure; /* an errno, after which nothing more is held */
};

void spool_add(struct spool *spool, const char *bytes, size_t length);

/* Writes the first `length` of the bytes that are held. A failure leaves errno set. */
bool spool_write(const struct spool *spool, gint64 length, int to);

void spool_clear(struct spool *spool);
