#include "box-exec/backends/e2b/connect.h"

#include "common/base/json.h"

enum {
	HEADER_SIZE = 5,
	CLOSING_FLAG = 2,
};

static bool malformed(GError **error, const char *how)
{
	return box_fail(error, BOX_FAILED, NULL, "envd sent a malformed stream: %s", how);
}

static bool take_message(struct connect_stream *stream, const guint8 *header, size_t length, GError **error)
{
	json_auto_t *message = json_loadb((const char *)header + HEADER_SIZE, length, 0, NULL);

	if (!json_is_object(message))
		return malformed(error, "a message is not a JSON object");
	if (header[0] != CLOSING_FLAG)
		return stream->take(stream->user, message, error);
	const json_t *failure = json_object_get(message, "error");
	const char *cause = box_json_string(failure, "message") ?: box_json_string(failure, "code");

	stream->ended = !failure || json_is_null(failure);
	return stream->ended || box_fail(error, BOX_FAILED, NULL, "envd says: %.500s", cause ?: "an unnamed error");
}

bool connect_feed(struct connect_stream *stream, const void *bytes, size_t length, GError **error)
{
	GByteArray *partial = stream->partial = stream->partial ?: g_byte_array_new();
	size_t at = 0;

	g_byte_array_append(partial, bytes, length);
	while (!stream->ended && partial->len - at >= HEADER_SIZE) {
		const guint8 *header = partial->data + at;
		guint32 size;

		memcpy(&size, header + 1, sizeof(size));
		size = GUINT32_FROM_BE(size);
		if (header[0] != 0 && header[0] != CLOSING_FLAG)
			return malformed(error, "a message has unknown flags");
		if (size > CONNECT_LONGEST_MESSAGE)
			return malformed(error, "a message is too long");
		if (partial->len - at - HEADER_SIZE < size)
			break;
		if (!take_message(stream, header, size, error))
			return false;
		at += HEADER_SIZE + size;
	}
	if (at > 0)
		g_byte_array_remove_range(partial, 0, at);
	return !stream->ended || partial->len == 0 || malformed(error, "bytes follow its end");
}

void connect_clear(struct connect_stream *stream)
{
	g_clear_pointer(&stream->partial, g_byte_array_unref);
}

GString *connect_wrap(const json_t *message)
{
	g_autofree char *text = box_json_dump(message);
	guint32 size = GUINT32_TO_BE(strlen(text));
	GString *body = g_string_new_len("", 1);

	g_string_append_len(body, (const char *)&size, sizeof(size));
	return g_string_append(body, text);
}
