/* Scrubs the WebSocket frames that a server sends. A message keeps its bytes, but may be cut into other fragments. */
#pragma once

#include "box-exec/network/secrets/swap.h"

/* Starts as zeros. */
struct frames {
	guint8 start[2 + 125]; /* a frame's header, or a whole control frame */
	size_t start_length;
	guint64 left;  /* of a data frame's payload */
	guint8 opcode; /* for the next fragment that is sent */
	bool is_final, in_message;
};

/* Returns false if they are not frames that it can read. */
bool frames_scrub(struct frames *frames, struct scrubber *scrubber, const char *bytes, size_t length, GString *out);
