/* The newest bytes of a stream, in bounded memory. An offset counts from the start of the stream. */
#pragma once

#include <glib.h>

/* Starts as zeros but for its capacity, and takes memory only as it fills. */
struct ring {
	size_t capacity;
	char *bytes;
	size_t allocated;
	guint64 start, end; /* the offsets of what it holds */
	guint64 origin;     /* the offset that bytes[0] first held */
};

void ring_add(struct ring *ring, const char *bytes, size_t length);
/* Points at the bytes from `offset` on, and says how many lie in one piece. The ring must hold that offset. */
const char *ring_peek(const struct ring *ring, guint64 offset, size_t *length);
/* Frees what it holds. The offsets count on. */
void ring_clear(struct ring *ring);

static inline size_t ring_length(const struct ring *ring)
{
	return ring->end - ring->start;
}

/* A copy of the last `most` bytes, or of all if there are fewer. */
GString *ring_tail(const struct ring *ring, size_t most);
