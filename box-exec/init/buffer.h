/* Memory that a large transfer needs for a while. */
#pragma once

#include "common/spec/frame.h"

enum {
	LARGE_TRANSFER = BOX_USUAL_PIPE_SIZE / 2
};

/* Grows and is used again, since musl maps and unmaps each large allocation. */
struct buffer {
	char *bytes;
	size_t capacity;
};

/* Set by a large transfer, whose buffers are given back once all is quiet. */
extern bool memory_is_held;

/* Keeps the contents. Exits when there is no memory: a command must not run on with a hole in its input. */
void buffer_reserve(struct buffer *buffer, size_t size);
void buffer_release(struct buffer *buffer);
