#include "common/skills/front-matter.h"

#include "common/base/text.h"

/* Mending parses each key on its own, which escapes the YAML reader's limits on the whole. */
enum {
	MAX_MENDED_BYTES = 64 * 1024
};

static const char no_break_space[] = "\xc2\xa0";
static const char how_to_start[] = "start it with a line ---, then name: and description: lines, then a line ---";

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return *end ? end + 1 : end;
}

static guint line_number(const char *text, const char *at)
{
	guint line = 1;

	for (; text < at; text++)
		line += *text == '\n';
	return line;
}

/* Whether the first eight bytes are all from 1 to 127. */
static bool starts_with_ascii(const char *bytes)
{
	guint64 word;

	memcpy(&word, bytes, sizeof(word));
	return !((word | (word - 0x0101010101010101)) & 0x8080808080808080);
}

/* Where the text stops being UTF-8. GLib goes byte by byte, which was a third of a listing, so it is spared the ASCII.
 */
static const char *end_of_utf8(const char *at, const char *end)
{
	for (const char *before = NULL; at != before;) {
		before = at;
		while (end - at >= 8 && starts_with_ascii(at))
			at += 8;
		g_utf8_validate_len(at, MIN(end - at, 32), &at);
	}
	return at;
}

static bool check_text(const char *file, const char *bytes, size_t length, GError **error)
{
	static const char hint[] = "save the file as UTF-8";

	if (length > BOX_SKILL_MAX_BYTES)
		return box_fail(error, BOX_BAD_SKILL, "move the detail into files beside it", "%s is larger than 1 MiB",
				file);
	const char *bad = end_of_utf8(bytes, bytes + length);

	if (bad == bytes + length)
		return true;
	if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
		return box_fail(error, BOX_BAD_SKILL, hint, "%s is in UTF-16, not UTF-8", file);
	return box_fail(error, BOX_BAD_SKILL, hint, "%s:%u: not UTF-8 text%s", file, line_number(bytes, bad),
			*bad ? "" : ": it holds NUL bytes, as UTF-16 does");
}

static char *with_lf_ends(const char *bytes, size_t length, bool *crlf)
{
	GString *text = g_string_sized_new(length);
	const char *end = bytes + length, *cr;

	while (bytes < end && (cr = memchr(bytes, '\r', end - bytes))) {
		g_string_append_len(text, bytes, cr - bytes);
		bytes = cr + 1;
		if (bytes < end && *bytes == '\n')
			*crlf = true;
		else
			g_string_append_c(text, '\n');
	}
	return g_string_free(g_string_append_len(text, bytes, end - bytes), FALSE);
}

static bool is_fence(const char *line)
{
	if (strncmp(line, "---", 3) != 0)
		return false;
	line += 3 + strspn(line + 3, " \t");
	return *line == '\n' || !*line;
}

/* An indented --- is usually part of a block of text, so it closes the front matter only if nothing else does. */
static const char *find_closing_fence(const char *line)
{
	const char *indented = NULL;

	for (; *line; line = next_line(line)) {
		if (is_fence(line))
			return line;
		if (!indented && is_fence(line + strspn(line, " \t")))
			indented = line;
	}
	return indented;
}

static size_t key_length(const char *line)
{
	size_t length = 0;

	while (g_ascii_isalnum(line[length]) || (line[length] & 0x80) || line[length] == '_' ||
	       (length > 0 && (line[length] == '-' || line[length] == '.')))
		length++;
	if (line[length] != ':')
		return 0;
	/* Without a space after its colon a word is more likely to start a URL, unless it is one of the two keys. */
	bool is_key = g_ascii_isspace(line[length + 1]) || g_str_has_prefix(line + length + 1, no_break_space) ||
		      g_str_has_prefix(line, "name:") || g_str_has_prefix(line, "description:");

	return is_key ? length : 0;
}

static void clear_entry(void *entry)
{
	g_free(((struct box_front_entry *)entry)->key);
}

GArray *box_front_matter_entries(const char *yaml)
{
	GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct box_front_entry));

	g_array_set_clear_func(entries, clear_entry);
	while (*yaml) {
		size_t length = key_length(yaml);
		struct box_front_entry entry = { yaml, yaml + length + 1, next_line(yaml),
						 length ? g_strndup(yaml, length) : NULL };

		for (const char *line = entry.end; length && *line && !key_length(line); line = next_line(line))
			if (*line != '\n' && *line != '#')
				entry.end = next_line(line);
		g_array_append_val(entries, entry);
		yaml = entry.end;
	}
	return entries;
}

void box_front_matter_quote(GString *yaml, const char *text)
{
	g_string_append_c(yaml, '"');
	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		if (c == '"' || c == '\\' || c == '\n')
			g_string_append_printf(yaml, "\\%c", c == '\n' ? 'n' : (char)c);
		else if (g_unichar_iscntrl(c) || c == 0x2028 || c == 0x2029 || c == 0xfeff || c == 0xfffe ||
			 c == 0xffff)
			g_string_append_printf(yaml, "\\u%04x", c);
		else
			g_string_append_unichar(yaml, c);
	}
	g_string_append_c(yaml, '"');
}

/* As opposed to a limit, which no mending may get round, or an alias, which may be of another key's value. */
static bool is_syntax_error(const GError *error)
{
	return strstr(error->message, ": not valid YAML: ") != NULL;
}

/* A description that starts with a bracket, or holds a colon on a line of its own, parses as a collection. */
static bool has_structured_description(const struct box_yaml *mapping)
{
	const struct box_yaml *description = box_yaml_get(mapping, "description");

	return description && description->children;
}

/* Where YAML takes the rest of a line of an unquoted description for a comment, or NULL. */
static const char *find_comment(const struct box_front_entry *entry)
{
	if (g_strcmp0(entry->key, "description") != 0 ||
	    strchr("\"'|>&*!", entry->value[strspn(entry->value, " \t\n")]))
		return NULL;
	for (const char *at = entry->value; at < entry->end; at++)
		if (*at == '#' && (at[-1] == ' ' || at[-1] == '\t'))
			return at;
	return NULL;
}

static bool has_comment(const struct box_front_entry *entry)
{
	return find_comment(entry) != NULL;
}

/* As in "the #sales channel". People start a comment with "# ". */
static bool has_hash_in_text(const struct box_front_entry *entry)
{
	const char *comment = find_comment(entry);

	return comment && !g_ascii_isspace(comment[1]);
}

static bool needs_quotes(const struct box_front_entry *entry)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxYaml) alone = box_yaml_parse("", entry->start, entry->end - entry->start, &error);

	if (!g_ascii_isspace(*entry->value) || has_hash_in_text(entry))
		return true;
	return alone ? has_structured_description(alone) : is_syntax_error(error);
}

/* What the author meant, were the value plain text. NULL if it opens something and never closes it. */
static char *value_as_text(const struct box_front_entry *entry)
{
	const char *value =
		entry->value + (g_str_has_prefix(entry->value, no_break_space) ? strlen(no_break_space) : 0);
	g_autofree char *written = g_strstrip(g_strndup(value, entry->end - value));
	g_auto(GStrv) lines = g_strsplit(written, "\n", -1);
	g_autoptr(GString) text = g_string_new(NULL);

	for (char **line = lines; *line; line++) {
		bool opens_block = line == lines && line[1] && !g_strchomp(*line)[strspn(*line, "|>+-")];

		if (!opens_block && *g_strstrip(*line))
			g_string_append_printf(text, "%s%s", text->len ? " " : "", *line);
	}
	char first = text->str[0];
	bool quoted = first == '"' || first == '\'';

	if ((quoted || first == '[' || first == '{') && !strchr(text->str + 1, quoted         ? first
									       : first == '[' ? ']'
											      : '}'))
		return NULL;
	if (quoted && text->str[text->len - 1] == first)
		return g_strndup(text->str + 1, text->len - 2);
	return g_string_free(g_steal_pointer(&text), FALSE);
}

static json_t *describe_repair(const struct box_front_entry *entry)
{
	if (has_hash_in_text(entry))
		return json_string("other YAML readers end the description at its #; put it in quotes");
	return json_sprintf("the value of %s is not valid YAML text; put it in quotes, after a space", entry->key);
}

/* Tries `test` on each entry, if there is a # at all. */
static bool any_hash(const char *yaml, bool (*test)(const struct box_front_entry *entry))
{
	g_autoptr(GArray) entries = strchr(yaml, '#') ? box_front_matter_entries(yaml) : NULL;

	for (guint i = 0; entries && i < entries->len; i++)
		if (test(&g_array_index(entries, struct box_front_entry, i)))
			return true;
	return false;
}

static char *mend(const char *yaml, json_t *repairs)
{
	g_autoptr(GArray) entries = box_front_matter_entries(yaml);
	GString *mended = g_string_new(NULL);

	for (guint i = 0; i < entries->len; i++) {
		const struct box_front_entry *entry = &g_array_index(entries, struct box_front_entry, i);
		g_autofree char *text = entry->key && needs_quotes(entry) ? value_as_text(entry) : NULL;

		if (!text) {
			g_string_append_len(mended, entry->start, entry->end - entry->start);
			continue;
		}
		g_string_append_printf(mended, "%s: ", entry->key);
		box_front_matter_quote(mended, text);
		g_string_append_c(mended, '\n');
		json_array_append_new(repairs, describe_repair(entry));
	}
	return g_string_free(mended, FALSE);
}

/* Blank lines stand in for those before the YAML, so that an error has the file's line number. */
static struct box_yaml *parse_from_line(const char *file, const char *yaml, guint line, GError **error)
{
	g_autofree char *blank = g_strnfill(line - 1, '\n');
	g_autofree char *padded = g_strconcat(blank, yaml, NULL);

	return box_yaml_parse(file, padded, strlen(padded), error);
}

static void try_mending(struct box_front_matter *front)
{
	json_auto_t *repairs = json_array();
	g_autofree char *yaml = mend(front->yaml, repairs);
	struct box_yaml *mapping = box_yaml_parse("", yaml, strlen(yaml), NULL);

	if (!mapping)
		return;
	g_clear_pointer(&front->mapping, box_yaml_unref);
	g_free(front->yaml);
	front->mapping = mapping;
	front->yaml = g_steal_pointer(&yaml);
	json_array_extend(front->repairs, repairs);
}

static bool read_yaml(struct box_front_matter *front, const char *file, guint line, GError **error)
{
	g_autoptr(GError) cause = NULL;

	front->mapping = parse_from_line(file, front->yaml, line, &cause);
	bool is_doubtful =
		front->mapping ? front->mapping->kind == BOX_YAML_SCALAR || has_structured_description(front->mapping)
			       : cause && is_syntax_error(cause);

	if ((is_doubtful || (front->mapping && any_hash(front->yaml, has_hash_in_text))) &&
	    strlen(front->yaml) <= MAX_MENDED_BYTES)
		try_mending(front);
	front->description_has_comment = any_hash(front->yaml, has_comment);
	if (cause && !front->mapping)
		return box_fail(error, BOX_BAD_SKILL, box_error_hint(cause), "%s", cause->message);
	if (!front->mapping || front->mapping->kind != BOX_YAML_MAPPING)
		return box_fail(error, BOX_BAD_SKILL, how_to_start,
				"%s:%u: the front matter holds no `key: value` lines", file, line);
	return true;
}

static bool split(struct box_front_matter *front, const char *file, const char *text, GError **error)
{
	const char *opening = text + strspn(text, " \t\n");

	if (!is_fence(opening))
		return box_fail(error, BOX_BAD_SKILL, how_to_start, "%s has no front matter: %s", file,
				*opening ? "its first line is not ---" : "it is empty");
	const char *yaml = next_line(opening), *closing = find_closing_fence(yaml);

	if (!closing)
		return box_fail(error, BOX_BAD_SKILL, how_to_start, "%s: no line --- closes the front matter", file);
	if (opening != text)
		json_array_append_new(front->repairs, json_string("there is blank space before the first ---"));
	const char *body = next_line(closing);

	front->yaml = g_strndup(yaml, closing - yaml);
	front->body = g_strdup(body + strspn(body, "\n"));
	return read_yaml(front, file, line_number(text, yaml), error);
}

struct box_front_matter *box_front_matter_parse(const char *file, const char *bytes, size_t length, GError **error)
{
	if (!check_text(file, bytes, length, error))
		return NULL;
	g_autoptr(BoxFrontMatter) front = g_new0(struct box_front_matter, 1);

	front->repairs = json_array();
	size_t skipped = box_bom_length(bytes, length);

	front->bom = skipped > 0;
	g_autofree char *text = with_lf_ends(bytes + skipped, length - skipped, &front->crlf);

	return split(front, file, text, error) ? g_steal_pointer(&front) : NULL;
}

void box_front_matter_free(struct box_front_matter *front)
{
	g_free(front->yaml);
	g_free(front->body);
	g_clear_pointer(&front->mapping, box_yaml_unref);
	json_decref(front->repairs);
	g_free(front);
}
