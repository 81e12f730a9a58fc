#include "box-mcp/remote/sse.h"

static void dispatch(struct sse *sse)
{
	if (sse->id) {
		g_free(sse->last_id);
		sse->last_id = g_steal_pointer(&sse->id);
	}
	/* An event with empty data only gives the stream an id. */
	if (sse->data->len > 1 && !sse->other_type)
		sse->message(sse->user, sse->data);
	g_string_truncate(sse->data, 0);
	sse->other_type = false;
}

static void take_line(struct sse *sse)
{
	char *name = sse->line->str, *end = name + sse->line->len;

	if (!sse->begun && g_str_has_prefix(name, "\xef\xbb\xbf"))
		name += 3;
	sse->begun = true;
	char *colon = strchr(name, ':');
	const char *value = colon ? colon + 1 + (colon[1] == ' ') : end;

	if (colon)
		*colon = '\0';
	if (name == end) {
		dispatch(sse);
	} else if (g_str_equal(name, "data")) {
		g_string_append_c(g_string_append_len(sse->data, value, end - value), '\n');
	} else if (g_str_equal(name, "event")) {
		sse->other_type = *value && !g_str_equal(value, "message");
	} else if (g_str_equal(name, "retry")) {
		g_ascii_string_to_unsigned(value, 10, 0, G_MAXINT, &sse->retry_ms, NULL);
	} else if (g_str_equal(name, "id")) {
		g_free(sse->id);
		sse->id = g_strdup(value);
	}
	g_string_truncate(sse->line, 0);
}

bool sse_add(struct sse *sse, const char *bytes, size_t length)
{
	if (!sse->line) {
		sse->line = g_string_new(NULL);
		sse->data = g_string_new(NULL);
	}
	for (size_t i = 0; i < length; i++) {
		if (bytes[i] != '\r' && bytes[i] != '\n')
			g_string_append_c(sse->line, bytes[i]);
		else if (bytes[i] == '\r' || !sse->after_return)
			take_line(sse);
		sse->after_return = bytes[i] == '\r';
		if (sse->line->len + sse->data->len > sse->limit)
			return false;
	}
	return true;
}

void sse_end(struct sse *sse)
{
	if (sse->line) {
		g_string_free(g_steal_pointer(&sse->line), TRUE);
		g_string_free(g_steal_pointer(&sse->data), TRUE);
	}
	g_clear_pointer(&sse->id, g_free);
	sse->after_return = sse->other_type = sse->begun = false;
}
