#include "box-mcp/rpc/verbatim.h"

/* Such a value is a string that starts with this byte, which no UTF-8 has, so that a peer cannot make one. */
#define MARK '\xff'

static bool is_space(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static bool is_one_of(const char *at, const char *end, const char *bytes)
{
	return at && at < end && *at && strchr(bytes, *at);
}

const char *verbatim_skip_space(const char *at, const char *end)
{
	while (at && at < end && is_space(*at))
		at++;
	return at;
}

/* Each of these returns NULL unless it finds what it is named for. */

static const char *skip_escape(const char *at, const char *end)
{
	if (is_one_of(at + 1, end, "\"\\/bfnrt"))
		return at + 2;
	if (end - at < 6 || at[1] != 'u')
		return NULL;
	for (int i = 2; i < 6; i++)
		if (!g_ascii_isxdigit(at[i]))
			return NULL;
	return at + 6;
}

static const char *skip_string(const char *at, const char *end)
{
	if (!is_one_of(at, end, "\""))
		return NULL;
	for (at++; at && at < end && (guchar)*at >= ' '; at = *at == '\\' ? skip_escape(at, end) : at + 1)
		if (*at == '"')
			return at + 1;
	return NULL;
}

static const char *skip_digits(const char *at, const char *end)
{
	const char *start = at;

	while (at < end && g_ascii_isdigit(*at))
		at++;
	return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end)
{
	at += is_one_of(at, end, "-");
	at = is_one_of(at, end, "0") ? at + 1 : skip_digits(at, end);
	if (is_one_of(at, end, "."))
		at = skip_digits(at + 1, end);
	if (is_one_of(at, end, "eE"))
		at = skip_digits(at + 1 + is_one_of(at + 1, end, "+-"), end);
	return at;
}

static const char *skip_word(const char *at, const char *end, const char *word)
{
	size_t length = strlen(word);

	return at && (size_t)(end - at) >= length && memcmp(at, word, length) == 0 ? at + length : NULL;
}

static const char *skip_value(const char *at, const char *end, int depth);

static const char *skip_member(const char *at, const char *end, int depth)
{
	at = skip_word(verbatim_skip_space(skip_string(at, end), end), end, ":");
	return skip_value(verbatim_skip_space(at, end), end, depth);
}

static const char *skip_container(const char *at, const char *end, int depth)
{
	bool is_object = *at == '{';
	const char *closer = is_object ? "}" : "]";

	if (depth > JSON_PARSER_MAX_DEPTH)
		return NULL;
	if (is_one_of(verbatim_skip_space(at + 1, end), end, closer))
		return verbatim_skip_space(at + 1, end) + 1;
	do {
		at = verbatim_skip_space(at + 1, end);
		at = verbatim_skip_space(is_object ? skip_member(at, end, depth) : skip_value(at, end, depth), end);
	} while (is_one_of(at, end, ","));
	return skip_word(at, end, closer);
}

static const char *skip_value(const char *at, const char *end, int depth)
{
	if (!at || at == end)
		return NULL;
	switch (*at) {
	case '{':
	case '[':
		return skip_container(at, end, depth + 1);
	case '"':
		return skip_string(at, end);
	case 't':
		return skip_word(at, end, "true");
	case 'f':
		return skip_word(at, end, "false");
	case 'n':
		return skip_word(at, end, "null");
	default:
		return skip_number(at, end);
	}
}

const char *verbatim_skip_value(const char *at, const char *end)
{
	return skip_value(at, end, 0);
}

/* Whether `at` is a \uDxxx escape with one of these as its second digit. */
static bool is_surrogate(const char *at, const char *digits)
{
	return g_ascii_strncasecmp(at, "\\ud", 3) == 0 && g_ascii_isxdigit(at[3]) && g_ascii_isxdigit(at[4]) &&
	       g_ascii_isxdigit(at[5]) && strchr(digits, g_ascii_tolower(at[3]));
}

/* JavaScript writes half a pair when it cuts a text short. */
void verbatim_mend_surrogates(char *text)
{
	static const char replacement[6] = { '\\', 'u', 'f', 'f', 'f', 'd' };

	for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
		if (is_surrogate(at, "89ab") && is_surrogate(at + 6, "cdef"))
			at += 6;
		else if (is_surrogate(at, "89abcdef"))
			memcpy(at, replacement, sizeof(replacement));
	}
}

/* Spaces are dropped, since a line break among them would end the message that carries the value. */
json_t *verbatim_new(const char *at, const char *end)
{
	if (!g_utf8_validate_len(at, end - at, NULL))
		return NULL;
	g_autoptr(GString) text = g_string_append_c(g_string_sized_new(end - at + 1), MARK);

	for (const char *next; at < end; at = next) {
		next = *at == '"' ? skip_string(at, end) : at + 1;
		if (!is_space(*at))
			g_string_append_len(text, at, next - at);
	}
	verbatim_mend_surrogates(text->str);
	return json_stringn_nocheck(text->str, text->len);
}

const char *verbatim_text(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && *text == MARK ? text + 1 : NULL;
}

static int append(const char *bytes, size_t length, void *text)
{
	g_string_append_len(text, bytes, (gssize)length);
	return 0;
}

/* Keys and words seldom need an escape, and are then far cheaper to write without jansson. */
static bool dump_if_plain(GString *text, const char *string, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!g_ascii_isprint(string[i]) || string[i] == '"' || string[i] == '\\')
			return false;
	g_string_append_c(g_string_append_len(g_string_append_c(text, '"'), string, (gssize)length), '"');
	return true;
}

static void dump_object(GString *text, json_t *object, int depth)
{
	char separator = '{';
	const char *key;
	json_t *member;

	json_object_foreach (object, key, member) {
		if (!dump_if_plain(g_string_append_c(text, separator), key, strlen(key))) {
			json_auto_t *name = json_string(key);

			verbatim_dump(text, name, 0);
		}
		verbatim_dump(g_string_append_c(text, ':'), member, depth - 1);
		separator = ',';
	}
	g_string_append_c(text, '}');
}

static void dump_array(GString *text, const json_t *array, int depth)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		verbatim_dump(g_string_append_c(text, i ? ',' : '['), json_array_get(array, i), depth - 1);
	g_string_append_c(text, ']');
}

void verbatim_dump(GString *text, const json_t *value, int depth)
{
	if (verbatim_text(value))
		g_string_append(text, verbatim_text(value));
	else if (depth > 0 && json_object_size(value) > 0)
		dump_object(text, (json_t *)value, depth);
	else if (depth > 0 && json_array_size(value) > 0)
		dump_array(text, value, depth);
	else if (!json_is_string(value) || !dump_if_plain(text, json_string_value(value), json_string_length(value)))
		json_dump_callback(value, append, text, JSON_COMPACT | JSON_ENCODE_ANY);
}
