#include "box-mcp/import/jsonc.h"

#include "common/base/file.h"
#include "common/base/json-skim.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
	/* Claude Code keeps its history in the same file. */
	MAX_BYTES = 64 << 20,
	MAX_VALUES = 1000000,
};

/* Line breaks stay, so that an error's line is right. */
static char *blank(char *from, char *to)
{
	for (; from < to; from++)
		if (*from != '\n')
			*from = ' ';
	return to;
}

static char *skip_string(char *at)
{
	for (at++; *at && *at != '"'; at++)
		at += *at == '\\' && at[1];
	return at + (*at != '\0');
}

/* It stops at a comment that never ends, which the parser then reports. */
static void blank_extensions(char *at)
{
	char *comma = NULL, previous = '[';

	while (*at) {
		if (at[0] == '/' && at[1] == '/') {
			at = blank(at, at + strcspn(at, "\r\n"));
		} else if (at[0] == '/' && at[1] == '*') {
			char *end = strstr(at + 2, "*/");

			if (!end)
				return;
			at = blank(at, end + 2);
		} else if (g_ascii_isspace(*at)) {
			at++;
		} else {
			if (comma && (*at == '}' || *at == ']'))
				*comma = ' ';
			comma = *at == ',' && previous != '[' && previous != '{' ? at : NULL;
			previous = *at;
			at = *at == '"' ? skip_string(at) : at + 1;
		}
	}
}

static json_t *parse(GString *text, const char *path, GError **error)
{
	json_error_t cause;

	if (strlen(text->str) < text->len) {
		box_fail(error, BOX_BAD_ENCODING, "save it as UTF-8", "%s holds NUL bytes, as UTF-16 does", path);
		return NULL;
	}
	blank_extensions(blank(text->str, text->str + box_bom_length(text->str, text->len)));
	if (box_json_count_values(text->str, text->len) > MAX_VALUES) {
		box_fail(error, BOX_TOO_LARGE, "copy the servers to a file of their own",
			 "%s holds more than %d values", path, MAX_VALUES);
		return NULL;
	}
	json_t *value = json_loadb(text->str, text->len, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &cause);

	if (value)
		return value;
	if (json_error_code(&cause) == json_error_null_character)
		g_strlcpy(cause.text, "a text holds \\u0000", sizeof(cause.text));
	char *quotation = strstr(cause.text, " near '");

	if (quotation)
		*quotation = '\0';
	box_fail(error, BOX_INVALID_JSON,
		 json_error_code(&cause) == json_error_invalid_utf8 ? "save it as UTF-8" : "nothing was changed",
		 "%s, line %d, column %d: %s", path, cause.line, cause.column, cause.text);
	return NULL;
}

static GString *read_text(const char *path, GError **error)
{
	GString *text =
		g_str_equal(path, "-") ? box_read_all(STDIN_FILENO, MAX_BYTES) : box_read_at(AT_FDCWD, path, MAX_BYTES);

	if (text)
		return text;
	if (errno == EFBIG)
		box_fail(error, BOX_TOO_LARGE, NULL, "%s is over the limit of %d MiB", path, MAX_BYTES >> 20);
	else
		box_fail_errno(error, "cannot read %s", path);
	return NULL;
}

json_t *jsonc_load(const char *path, GError **error)
{
	g_autoptr(GString) text = read_text(path, error);

	return text ? parse(text, path, error) : NULL;
}

static bool may_have(const char *text, const char *word)
{
	g_autofree char *quoted = g_strdup_printf("\"%s\"", word);

	for (const char *escape = text; (escape = strstr(escape, "\\u00")); escape++)
		if (g_ascii_isxdigit(escape[4]) && g_ascii_isxdigit(escape[5]) &&
		    g_ascii_isalpha(g_ascii_xdigit_value(escape[4]) << 4 | g_ascii_xdigit_value(escape[5])))
			return true;
	return strstr(text, quoted) != NULL;
}

json_t *jsonc_load_if_it_has(const char *path, const char *word)
{
	g_autoptr(GString) text = read_text(path, NULL);

	return text && may_have(text->str, word) ? parse(text, path, NULL) : NULL;
}

static char *skip_punctuation(char *at)
{
	return at + strspn(at, " \t\r\n,:");
}

/* jansson keeps the order of an object's members, so the values come as the text has them. Returns the value's end. */
static char *find_spans(GHashTable *spans, char *text, char *at, json_t *value)
{
	struct jsonc_span span = { .start = (at = skip_punctuation(at)) - text };
	const char *key;
	json_t *member;
	size_t i;

	if (!json_is_string(value) && !json_is_object(value) && !json_is_array(value)) {
		at += strcspn(at, " \t\r\n,]}");
	} else if (json_is_string(value)) {
		at = skip_string(at);
	} else {
		at++;
		json_object_foreach (value, key, member)
			at = find_spans(spans, text, skip_string(skip_punctuation(at)), member);
		json_array_foreach (value, i, member)
			at = find_spans(spans, text, at, member);
		at = skip_punctuation(at) + 1;
	}
	span.end = at - text;
	g_hash_table_insert(spans, value, g_memdup2(&span, sizeof(span)));
	return at;
}

bool jsonc_open(struct jsonc_file *file, const char *path, GError **error)
{
	*file = (struct jsonc_file){ .text = read_text(path, error) };
	if (!file->text)
		return false;
	file->blanked = g_string_new_len(file->text->str, (gssize)file->text->len);
	file->root = parse(file->blanked, path, error);
	if (!file->root)
		return false;
	file->spans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	find_spans(file->spans, file->blanked->str, file->blanked->str, file->root);
	return true;
}

struct jsonc_span jsonc_span_of(const struct jsonc_file *file, const json_t *value)
{
	return *(struct jsonc_span *)g_hash_table_lookup(file->spans, value);
}

void jsonc_close(struct jsonc_file *file)
{
	if (!file->text)
		return;
	g_string_free(file->text, TRUE);
	g_string_free(file->blanked, TRUE);
	json_decref(file->root);
	g_clear_pointer(&file->spans, g_hash_table_unref);
}

json_t *jsonc_member(json_t *object, const char *name)
{
	const char *key;
	json_t *value;

	json_object_foreach (object, key, value)
		if (g_ascii_strcasecmp(key, name) == 0 && !json_is_null(value))
			return value;
	return NULL;
}
