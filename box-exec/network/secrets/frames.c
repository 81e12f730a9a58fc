#include "box-exec/network/secrets/frames.h"

/* RFC 6455, section 5.2. */
enum {
	FINAL = 0x80,
	RESERVED = 0x70,
	OPCODE = 0x0f,
	CONTROL = 0x08,
	CONTINUATION = 0,
	MASKED = 0x80,
	LONGEST_SHORT = 125,
	IN_TWO_BYTES = 126,
	IN_EIGHT_BYTES = 127,
};

static void put_frame(GString *out, guint8 first, const char *payload, size_t length)
{
	int extra = length > G_MAXUINT16 ? 8 : 2 * (length > LONGEST_SHORT);

	g_string_append_c(out, (char)first);
	g_string_append_c(out, (char)(extra == 0 ? length : IN_TWO_BYTES + (size_t)(extra == 8)));
	while (extra-- > 0)
		g_string_append_c(out, (char)((guint64)length >> 8 * extra));
	g_string_append_len(out, payload, (gssize)length);
}

static void pass_payload(struct frames *frames, struct scrubber *scrubber, const char *bytes, size_t length,
			 GString *out)
{
	g_autoptr(GString) clean = g_string_new(NULL);

	frames->left -= length;
	frames->in_message = frames->left > 0 || !frames->is_final;
	scrub(scrubber, bytes, length, !frames->in_message, clean);
	if (clean->len == 0 && frames->in_message)
		return;
	put_frame(out, frames->opcode | (frames->in_message ? 0 : FINAL), clean->str, clean->len);
	frames->opcode = CONTINUATION;
}

static size_t whole_start(const guint8 *start)
{
	if (start[0] & CONTROL)
		return 2U + start[1];
	return start[1] == IN_EIGHT_BYTES ? 10 : 2 + 2 * (start[1] == IN_TWO_BYTES);
}

/* A reserved bit would mean compression, which was not offered. */
static bool is_readable(const struct frames *frames)
{
	const guint8 *start = frames->start;

	if (start[0] & RESERVED || start[1] & MASKED)
		return false;
	return start[0] & CONTROL ? start[1] <= LONGEST_SHORT
				  : ((start[0] & OPCODE) == CONTINUATION) == frames->in_message;
}

static void begin_frame(struct frames *frames, struct scrubber *scrubber, GString *out)
{
	const guint8 *start = frames->start;

	if (start[0] & CONTROL) {
		g_autoptr(GString) clean = g_string_new(NULL);

		scrub_whole(scrubber, (const char *)start + 2, start[1], clean);
		put_frame(out, start[0], clean->str, MIN(clean->len, LONGEST_SHORT));
		return;
	}
	frames->left = start[1] <= LONGEST_SHORT ? start[1] : 0;
	for (size_t i = 2; i < whole_start(start); i++)
		frames->left = frames->left << 8 | start[i];
	frames->is_final = start[0] & FINAL;
	if (!frames->in_message)
		frames->opcode = start[0] & OPCODE;
	if (frames->left == 0)
		pass_payload(frames, scrubber, "", 0, out);
}

bool frames_scrub(struct frames *frames, struct scrubber *scrubber, const char *bytes, size_t length, GString *out)
{
	for (size_t at = 0; at < length;) {
		size_t size = MIN(frames->left, length - at);

		if (size > 0) {
			pass_payload(frames, scrubber, bytes + at, size, out);
			at += size;
			continue;
		}
		frames->start[frames->start_length++] = bytes[at++];
		if (frames->start_length == 2 && !is_readable(frames))
			return false;
		if (frames->start_length >= 2 && frames->start_length == whole_start(frames->start)) {
			frames->start_length = 0;
			begin_frame(frames, scrubber, out);
		}
	}
	return true;
}
