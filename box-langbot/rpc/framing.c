#include "box-langbot/rpc/framing.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <string.h>

enum {
	CHUNK = 16384,
	MAX_CHUNK_LINE = 8 * CHUNK, /* an escape makes six bytes of one at most */
	MAX_CHUNK_LINES = 4096,
	MAX_START_LINE = 256,
	SPLIT_PIECE = 65536,
};

void framing_clear(struct framing *framing)
{
	if (framing->line)
		g_string_free(g_steal_pointer(&framing->line), TRUE);
	if (framing->joined)
		g_string_free(g_steal_pointer(&framing->joined), TRUE);
}

static bool refuse_size(GError **error)
{
	return box_fail(error, BOX_TOO_LARGE, NULL, "a message is larger than %d bytes", MAX_MESSAGE);
}

static void deliver_joined(struct framing *framing)
{
	g_autoptr(GString) text = g_steal_pointer(&framing->joined);

	framing->message(framing->user, text->str, text->len);
}

static bool has_type(const json_t *line, const char *type)
{
	return g_strcmp0(box_json_string(line, "type"), type) == 0;
}

static bool start_chunks(struct framing *framing, const json_t *start, GError **error)
{
	const json_t *size = json_object_get(start, "total_size");

	if (!json_is_integer(size) || json_integer_value(size) < 0)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "a chunked message has no valid total_size");
	if (json_integer_value(size) > MAX_MESSAGE)
		return refuse_size(error);
	framing->joined = g_string_new(NULL);
	framing->promised = json_integer_value(size);
	framing->lines = 0;
	return true;
}

static bool add_chunk(struct framing *framing, const json_t *chunk, GError **error)
{
	const json_t *data = json_object_get(chunk, "data"), *offset = json_object_get(chunk, "offset");
	size_t received = framing->joined->len;

	if (!json_is_integer(offset) || json_integer_value(offset) != (json_int_t)received)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "a chunk has the wrong offset: it should be %zu",
				received);
	if (json_string_length(data) > framing->promised - received)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "a chunked message is longer than its total_size of %zu",
				framing->promised);
	if (json_is_string(data))
		g_string_append_len(framing->joined, json_string_value(data), (gssize)json_string_length(data));
	return true;
}

static bool continue_chunks(struct framing *framing, const GString *text, GError **error)
{
	json_auto_t *line = json_loadb(text->str, text->len, JSON_ALLOW_NUL, NULL);

	if (++framing->lines > MAX_CHUNK_LINES)
		return box_fail(error, BOX_TOO_LARGE, NULL, "a chunked message has more than %d lines",
				MAX_CHUNK_LINES);
	if (has_type(line, "chunk_data"))
		return add_chunk(framing, line, error);
	if (!has_type(line, "chunk_end"))
		return true;
	if (framing->joined->len != framing->promised)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "a chunked message ended after %zu of its %zu bytes",
				framing->joined->len, framing->promised);
	deliver_joined(framing);
	return true;
}

static bool take_line(struct framing *framing, GError **error)
{
	g_autoptr(GString) text = g_steal_pointer(&framing->line);

	if (framing->joined)
		return continue_chunks(framing, text, error);
	json_auto_t *line = text->len <= MAX_START_LINE ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	if (has_type(line, "chunk_start"))
		return start_chunks(framing, line, error);
	framing->message(framing->user, text->str, text->len);
	return true;
}

bool framing_feed_stdio(struct framing *framing, const char *bytes, size_t length, GError **error)
{
	while (length) {
		const char *newline = memchr(bytes, '\n', length);
		size_t part = newline ? (size_t)(newline - bytes) : length;
		size_t limit = framing->joined ? MAX_CHUNK_LINE : MAX_MESSAGE;

		if (!framing->line)
			framing->line = g_string_new(NULL);
		if (part > limit - framing->line->len)
			return box_fail(error, BOX_TOO_LARGE, NULL, "a line is larger than %zu bytes", limit);
		g_string_append_len(framing->line, bytes, (gssize)part);
		if (!newline)
			break;
		if (!take_line(framing, error))
			return false;
		bytes += part + 1;
		length -= part + 1;
	}
	return true;
}

bool framing_feed_split(struct framing *framing, const char *bytes, size_t length, GError **error)
{
	if (!framing->joined) {
		framing->joined = g_string_new(NULL);
		framing->scanner = (struct box_json_scanner){ 0 };
	}
	if (length > MAX_MESSAGE - framing->joined->len)
		return refuse_size(error);
	g_string_append_len(framing->joined, bytes, (gssize)length);
	box_json_scan(&framing->scanner, bytes, length);
	/* Only a full piece is continued, so that a malformed message does not swallow the next ones. */
	if (length != SPLIT_PIECE || box_json_is_closed(&framing->scanner))
		deliver_joined(framing);
	return true;
}

size_t framing_piece(const char *text, size_t length, size_t limit)
{
	return length <= limit ? length : box_utf8_floor(text, limit);
}

void framing_append_stdio(GString *lines, const char *text, size_t length)
{
	if (length <= CHUNK) {
		g_string_append_len(lines, text, (gssize)length);
		g_string_append_c(lines, '\n');
		return;
	}
	g_string_append_printf(lines, "{\"type\":\"chunk_start\",\"total_size\":%zu}\n", length);
	for (size_t offset = 0; offset < length;) {
		size_t size = framing_piece(text + offset, length - offset, CHUNK);
		json_auto_t *piece = json_stringn_nocheck(text + offset, size);
		g_autofree char *quoted = box_json_dump(piece);

		g_string_append_printf(lines, "{\"type\":\"chunk_data\",\"data\":%s,\"offset\":%zu}\n", quoted, offset);
		offset += size;
	}
	g_string_append(lines, "{\"type\":\"chunk_end\"}\n");
}
