#include "box-exec/backends/kubernetes/api/channels.h"

#include "common/base/json.h"
#include "common/base/text.h"

#define WEBSOCKET_GUID "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum {
	KEPT_ERRORS = 2000,
	LONGEST_STATUS = 256 << 10, /* it repeats the command */
	SHA1_BYTES = 20,
};

void channels_parse_head(const char *head, struct box_fetch_reply *reply)
{
	g_auto(GStrv) lines = g_strsplit(head, "\r\n", -1);

	reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	reply->body = g_string_new(NULL);
	if (!g_str_has_prefix(head, "HTTP/1.") || !strchr(lines[0], ' '))
		return;
	reply->status = g_ascii_strtoll(strchr(lines[0], ' '), NULL, 10);
	for (char **line = lines + 1; *line; line++) {
		const char *colon = strchr(*line, ':');

		if (colon)
			g_hash_table_insert(reply->headers, g_ascii_strdown(*line, colon - *line),
					    g_strstrip(g_strdup(colon + 1)));
	}
	reply->retry_after = g_ascii_strtoll(g_hash_table_lookup(reply->headers, "retry-after") ?: "", NULL, 10);
}

bool channels_are_accepted(const struct box_fetch_reply *reply, const char *key)
{
	const char *protocol = g_hash_table_lookup(reply->headers, "sec-websocket-protocol") ?: "";
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
	guint8 digest[SHA1_BYTES];
	gsize length = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)key, -1);
	g_checksum_update(checksum, (const guchar *)WEBSOCKET_GUID, -1);
	g_checksum_get_digest(checksum, digest, &length);
	g_autofree char *proof = g_base64_encode(digest, length);

	return reply->status == 101 &&
	       g_strcmp0(g_hash_table_lookup(reply->headers, "sec-websocket-accept"), proof) == 0 &&
	       g_str_equal(protocol, CHANNELS_PROTOCOL);
}

void channels_init(struct channels *channels)
{
	*channels = (struct channels){ g_string_new(NULL), g_string_new(NULL), g_string_new(NULL) };
}

void channels_clear(struct channels *channels)
{
	g_string_free(channels->output, TRUE);
	g_string_free(channels->errors, TRUE);
	g_string_free(channels->status, TRUE);
}

void channels_take(struct channels *channels, const guint8 *message, size_t length)
{
	if (length < 2)
		return;
	const char *bytes = (const char *)message + 1;

	length--;
	if (message[0] == CHANNEL_STDOUT)
		g_string_append_len(channels->output, bytes, (gssize)length);
	else if (message[0] == CHANNEL_STDERR)
		g_string_append_len(channels->errors, bytes, (gssize)length);
	else if (message[0] == CHANNEL_STATUS && channels->status->len + length <= LONGEST_STATUS)
		g_string_append_len(channels->status, bytes, (gssize)length);
	if (channels->errors->len > KEPT_ERRORS)
		g_string_erase(channels->errors, 0, (gssize)(channels->errors->len - KEPT_ERRORS));
}

char *channels_complaint(const struct channels *channels)
{
	json_auto_t *status = json_loadb(channels->status->str, channels->status->len, 0, NULL);
	const char *reason = box_json_string(status, "message");

	if (!reason)
		return NULL;
	g_autofree char *words = g_strdup_printf("%.*s%s%s", KEPT_ERRORS, reason, channels->errors->len ? ": " : "",
						 channels->errors->str);
	g_autofree char *valid = g_utf8_make_valid(words, -1);

	return box_printable_line(g_strstrip(valid));
}
