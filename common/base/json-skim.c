#include "common/base/json-skim.h"

#include "common/base/text.h"

#include <glib.h>

static void scan_byte(struct box_json_scanner *scanner, char byte)
{
	if (scanner->escaped) {
		scanner->escaped = false;
	} else if (byte == '"') {
		scanner->in_string = !scanner->in_string;
	} else if (scanner->in_string) {
		scanner->escaped = byte == '\\';
	} else {
		bool opens = byte == '{' || byte == '[';

		scanner->depth += opens - (byte == '}' || byte == ']');
		scanner->values += opens || byte == ',';
	}
}

/* Nearly all of a long message is the inside of strings. This goes to the next quote, if it is in one. */
static const char *skip_text(struct box_json_scanner *scanner, const char *at, const char *end)
{
	if (!scanner->in_string || scanner->escaped)
		return at;
	const char *quote = memchr(at, '"', end - at), *stop = quote ? quote : end;

	for (const char *back = stop; back > at && back[-1] == '\\'; back--)
		scanner->escaped = !scanner->escaped;
	return stop;
}

void box_json_scan(struct box_json_scanner *scanner, const char *bytes, size_t length)
{
	for (const char *at = bytes, *end = bytes + length; (at = skip_text(scanner, at, end)) < end; at++)
		scan_byte(scanner, *at);
}

bool box_json_is_closed(const struct box_json_scanner *scanner)
{
	return scanner->depth <= 0 && !scanner->in_string;
}

size_t box_json_count_values(const char *text, size_t length)
{
	struct box_json_scanner scanner = { 0 };

	box_json_scan(&scanner, text, length);
	return scanner.values;
}

void box_json_skim_add(struct box_json_skim *skim, const char *bytes, size_t length)
{
	struct box_json_scanner *scanner = &skim->scanner;

	for (const char *at = bytes, *end = bytes + length; at < end; at++) {
		ptrdiff_t depth_before = scanner->depth;

		if (depth_before > 1 && (at = skip_text(scanner, at, end)) == end)
			break;
		scan_byte(scanner, *at);
		if (MIN(depth_before, scanner->depth) > 1)
			continue;
		if (skim->length < sizeof(skim->text))
			skim->text[skim->length++] = *at;
		else
			skim->overflowed = true;
	}
}

json_t *box_json_skim_parse(const struct box_json_skim *skim)
{
	const char *text = skim->text;
	size_t bom = box_bom_length(text, skim->length);

	return skim->overflowed ? NULL : json_loadb(text + bom, skim->length - bom, JSON_ALLOW_NUL, NULL);
}
