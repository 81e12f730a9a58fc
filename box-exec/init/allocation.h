/*
 * One fallocate can take a whole disk between two of the keeper's samples, so a large one waits for the keeper's leave.
 * A command could swap the descriptor meanwhile: like the samples, this stops accidents.
 */
#pragma once

#include "box-exec/init/caller.h"

#include <linux/filter.h>

enum {
	ALLOCATION_FILTER_LENGTH = 9
};

/* False where the keeper is on another machine, and cannot see this one's disks. */
extern bool allocation_is_watched;

/* As sockets_write_filter. */
unsigned allocation_write_filter(struct sock_filter *filter, unsigned action);

/* Returns false if the call is not fallocate. */
bool allocation_serve(const struct caller *caller);

/* The payload of the keeper's ALLOCATE frame. */
void allocation_take_answer(const char *payload);
