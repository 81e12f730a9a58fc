/* Frames to and from the keeper, on descriptors 1 and 0. With no signal handler, no call is ever interrupted. */
#pragma once

#include "common/spec/frame.h"

/* Blocks: the keeper always reads, since credit bounds what it may have to hold. */
void stream_send(enum box_frame_type type, uint32_t channel, const void *payload, size_t length);
/* Reads one frame and passes it on, with an aligned payload. Returns false when the keeper has gone. */
bool stream_receive(void (*handle)(const struct box_frame *frame, const char *payload));
void stream_release_memory(void);
