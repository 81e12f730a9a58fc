#include "common/serving/rpc-lines.h"

#include "common/base/text.h"

#include <malloc.h>

enum {
	MAX_PARSED = 16 << 10,
	LARGE_LINE = 64 << 10,
};

/* Releases the value. */
static bool is_json_rpc(json_t *value)
{
	json_auto_t *owned = value;

	return json_is_string(json_object_get(json_is_array(owned) ? json_array_get(owned, 0) : owned, "jsonrpc"));
}

static bool parses(const GString *line)
{
	return is_json_rpc(json_loadb(line->str, line->len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL));
}

/* Why a line whose skim is a message's cannot be passed on, or NULL. */
static const char *find_fault(const GString *line)
{
	if (!g_utf8_validate_len(line->str, line->len, NULL))
		return "is not UTF-8";
	/* jansson refuses half a surrogate pair, which JSON allows and JavaScript writes when it cuts a text short. */
	return line->len > MAX_PARSED || strcasestr(line->str, "\\ud") ? NULL : "is not valid JSON";
}

static bool is_message(const struct box_rpc_lines *lines, const char **fault)
{
	bool is_long = lines->line->len > MAX_PARSED;

	if (!is_long && parses(lines->line))
		return true;
	if (!is_json_rpc(box_json_skim_parse(&lines->skim)))
		return is_long && parses(lines->line);
	*fault = find_fault(lines->line);
	return true;
}

static void refuse(const struct box_rpc_lines *lines, const char *cause)
{
	if (lines->refused) {
		lines->refused(lines->user, cause);
		return;
	}
	g_autofree char *note = g_strconcat("[box dropped a line of output, which ", cause, "]\n", NULL);

	lines->noise(lines->user, note, strlen(note) - 1);
}

static void sort_line(const struct box_rpc_lines *lines)
{
	GString *line = lines->line;
	const char *fault = NULL;

	g_string_erase(line, 0, (gssize)box_bom_length(line->str, line->len));
	if (line->len > 0 && line->str[line->len - 1] == '\r')
		g_string_truncate(line, line->len - 1);
	if (line->len == 0)
		return;
	bool message = is_message(lines, &fault);

	g_string_append_c(line, '\n');
	if (fault)
		refuse(lines, fault);
	else
		(message ? lines->message : lines->noise)(lines->user, line->str, line->len - 1);
}

void box_rpc_lines_clear(struct box_rpc_lines *lines)
{
	bool large = lines->line && lines->line->len > LARGE_LINE;

	if (lines->line)
		g_string_free(g_steal_pointer(&lines->line), TRUE);
	/* A server may idle for days after one large reply. */
	if (large)
		malloc_trim(0);
	lines->skim = (struct box_json_skim){ 0 };
	lines->overlong = false;
}

void box_rpc_lines_end(struct box_rpc_lines *lines)
{
	if (lines->overlong)
		refuse(lines, "is over the limit of 16 MiB");
	else if (lines->line)
		sort_line(lines);
	box_rpc_lines_clear(lines);
}

static void extend_line(struct box_rpc_lines *lines, const char *bytes, size_t length)
{
	box_json_skim_add(&lines->skim, bytes, length);
	if (lines->overlong)
		return;
	if (!lines->line)
		lines->line = g_string_new(NULL);
	lines->overlong = lines->line->len + length > BOX_MAX_RPC_LINE;
	if (lines->overlong)
		g_string_free(g_steal_pointer(&lines->line), TRUE);
	else
		g_string_append_len(lines->line, bytes, (gssize)length);
}

void box_rpc_lines_add(struct box_rpc_lines *lines, const char *bytes, size_t length)
{
	for (const char *end = bytes + length; bytes < end;) {
		const char *newline = memchr(bytes, '\n', end - bytes);

		extend_line(lines, bytes, (newline ? newline : end) - bytes);
		if (!newline)
			return;
		box_rpc_lines_end(lines);
		bytes = newline + 1;
	}
}
