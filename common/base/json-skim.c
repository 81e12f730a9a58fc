#include "common/base/json-skim.h"

#include <glib.h>

static void keep(struct box_json_skim *skim, char byte)
{
	if (skim->length < sizeof(skim->text))
		skim->text[skim->length++] = byte;
	else
		skim->overflowed = true;
}

static void trace_byte(struct box_json_skim *skim, char byte)
{
	size_t depth_before = skim->depth;

	if (skim->escaped)
		skim->escaped = false;
	else if (byte == '"')
		skim->in_string = !skim->in_string;
	else if (skim->in_string)
		skim->escaped = byte == '\\';
	else if (byte == '{' || byte == '[')
		skim->depth++;
	else if ((byte == '}' || byte == ']') && skim->depth > 0)
		skim->depth--;
	if (MIN(depth_before, skim->depth) <= 1)
		keep(skim, byte);
}

void box_json_skim_add(struct box_json_skim *skim, const char *bytes, size_t length)
{
	for (const char *at = bytes, *end = bytes + length; at < end;) {
		/* Nearly all of a long message is the inside of nested strings. */
		if (skim->in_string && !skim->escaped && skim->depth > 1) {
			const char *quote = memchr(at, '"', end - at), *stop = quote ? quote : end;

			while (stop > at && stop[-1] == '\\')
				stop--;
			for (at = stop; at < end && *at == '\\'; at++)
				skim->escaped = !skim->escaped;
		}
		if (at < end)
			trace_byte(skim, *at++);
	}
}

json_t *box_json_skim_parse(const struct box_json_skim *skim)
{
	const char *text = skim->text;
	size_t bom = skim->length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;

	return skim->overflowed ? NULL : json_loadb(text + bom, skim->length - bom, JSON_ALLOW_NUL, NULL);
}
