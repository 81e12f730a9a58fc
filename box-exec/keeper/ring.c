#include "box-exec/keeper/ring.h"

static size_t place_of(const struct ring *ring, guint64 offset)
{
	return (offset - ring->origin) % ring->capacity;
}

void ring_add(struct ring *ring, const char *bytes, size_t length)
{
	size_t needed = MIN(ring_length(ring) + length, ring->capacity);

	if (needed > ring->allocated) {
		ring->allocated = MIN(2 * needed, ring->capacity);
		ring->bytes = g_realloc(ring->bytes, ring->allocated);
	}
	while (length > 0) {
		size_t place = place_of(ring, ring->end), piece = MIN(length, ring->capacity - place);

		memcpy(ring->bytes + place, bytes, piece);
		ring->end += piece;
		bytes += piece;
		length -= piece;
	}
	ring->start = ring->end - needed;
}

const char *ring_peek(const struct ring *ring, guint64 offset, size_t *length)
{
	size_t place = place_of(ring, offset);

	*length = MIN(ring->end - offset, ring->capacity - place);
	return ring->bytes + place;
}

void ring_clear(struct ring *ring)
{
	g_clear_pointer(&ring->bytes, g_free);
	ring->allocated = 0;
	ring->start = ring->origin = ring->end;
}

GString *ring_tail(const struct ring *ring, size_t most)
{
	GString *tail = g_string_new(NULL);
	size_t length;

	for (guint64 offset = ring->end - MIN(most, ring_length(ring)); offset < ring->end; offset += length) {
		const char *piece = ring_peek(ring, offset, &length);

		g_string_append_len(tail, piece, (gssize)length);
	}
	return tail;
}
