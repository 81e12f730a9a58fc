#include "box-exec/keeper/frame-queue.h"

void frame_queue_add(GByteArray *queue, const struct box_frame *frame, const void *payload)
{
	g_byte_array_append(queue, (const guint8 *)frame, sizeof(*frame));
	g_byte_array_append(queue, payload, frame->length);
}

void frame_queue_flush(GByteArray *queue, void (*take)(void *user, const struct box_frame *frame, const char *payload),
		       void *user)
{
	struct box_frame frame;

	for (size_t at = 0; at < queue->len; at += sizeof(frame) + frame.length) {
		memcpy(&frame, queue->data + at, sizeof(frame));
		take(user, &frame, (const char *)queue->data + at + sizeof(frame));
	}
	g_byte_array_unref(queue);
}
