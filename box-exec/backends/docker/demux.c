#include "box-exec/backends/docker/demux.h"

enum {
	STREAM_OUTPUT = 1,
	STREAM_ENGINE_ERROR = 3
};

static bool take_header_byte(struct demux *demux, guint8 byte)
{
	const guint8 *header = demux->header;
	guint32 length;

	demux->header[demux->header_length++] = byte;
	if (demux->header_length < sizeof(demux->header))
		return true;
	memcpy(&length, header + 4, sizeof(length));
	demux->header_length = 0;
	demux->remaining = GUINT32_FROM_BE(length);
	return header[0] >= STREAM_OUTPUT && header[0] <= STREAM_ENGINE_ERROR && !header[1] && !header[2] && !header[3];
}

static void take_payload(struct demux *demux, const guint8 *bytes, size_t length, GByteArray *output)
{
	demux->remaining -= length;
	if (demux->header[0] == STREAM_OUTPUT) {
		g_byte_array_append(output, bytes, length);
		return;
	}
	size_t kept = MIN(length, DEMUX_MOST_COMPLAINT - demux->complaint_length);

	memcpy(demux->complaint + demux->complaint_length, bytes, kept);
	demux->complaint_length += kept;
}

bool demux_feed(struct demux *demux, const guint8 *bytes, size_t length, GByteArray *output)
{
	for (size_t at = 0; at < length;) {
		size_t payload = MIN(demux->remaining, length - at);

		if (payload > 0)
			take_payload(demux, bytes + at, payload, output);
		else if (!take_header_byte(demux, bytes[at++]))
			return false;
		at += payload;
	}
	return true;
}
