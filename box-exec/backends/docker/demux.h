/* Takes apart a container's attached output: each piece has a stream's number, three zeros and a big-endian length. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	DEMUX_MOST_COMPLAINT = 1024
};

/* Starts as all zeros. */
struct demux {
	guint8 header[8];
	size_t header_length, remaining;
	char complaint[DEMUX_MOST_COMPLAINT + 1]; /* the start of stderr, and of the engine's own errors */
	size_t complaint_length;
};

/* Takes bytes that may be split anywhere, and appends those of stdout. Returns false if they are malformed. */
bool demux_feed(struct demux *demux, const guint8 *bytes, size_t length, GByteArray *output);
