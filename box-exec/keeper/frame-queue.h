/* Frames that wait until they can be passed on. */
#pragma once

#include "common/spec/frame.h"

#include <glib.h>

void frame_queue_add(GByteArray *queue, const struct box_frame *frame, const void *payload);

/* Frees the queue. The payloads are not aligned. */
void frame_queue_flush(GByteArray *queue, void (*take)(void *user, const struct box_frame *frame, const char *payload),
		       void *user);
