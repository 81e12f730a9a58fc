#include "common/base/glob.h"

#define ESCAPE_HINT "put a backslash before a [ or { that stands for itself"

enum {
	MAX_WITH_SPELLED = 32 * GLOB_MAX_ALTERNATIVES
};

/* One pattern without braces. */
struct alternative {
	char **parts; /* between the slashes; "**" leads unless the pattern is anchored */
	char **end;
	const char *last;
	const char *suffix; /* what follows the star, if `last` is a star and then plain text */
	size_t suffix_length;
	bool only_last; /* all before it is "**" */
	bool from_top, directories_only;
};

struct glob {
	GArray *alternatives;
	guint limit; /* of those */
	GError *fault;
};

static const struct named_class {
	const char *name;
	gboolean (*holds)(gunichar c);
} named_classes[] = {
	{ "[:alnum:]", g_unichar_isalnum }, { "[:alpha:]", g_unichar_isalpha },   { "[:digit:]", g_unichar_isdigit },
	{ "[:lower:]", g_unichar_islower }, { "[:upper:]", g_unichar_isupper },   { "[:space:]", g_unichar_isspace },
	{ "[:punct:]", g_unichar_ispunct }, { "[:xdigit:]", g_unichar_isxdigit },
};

/* A byte that is not UTF-8 counts as one character, beyond Unicode's. */
static gunichar take_character(const char **text)
{
	gunichar c = (guchar)(*text)[0];

	if (c < 0x80) {
		++*text;
		return c;
	}
	c = g_utf8_get_char_validated(*text, -1);
	if (!g_unichar_validate(c))
		return 0x110000 + (guchar)(*text)++[0];
	*text = g_utf8_next_char(*text);
	return c;
}

static gunichar take_escaped(const char **pattern)
{
	if ((*pattern)[0] == '\\' && (*pattern)[1])
		++*pattern;
	return take_character(pattern);
}

static const struct named_class *find_named_class(const char *pattern)
{
	for (size_t i = 0; *pattern == '[' && i < G_N_ELEMENTS(named_classes); i++)
		if (g_str_has_prefix(pattern, named_classes[i].name))
			return &named_classes[i];
	return NULL;
}

/* Tests c against the class at `p`. Returns what follows the class, or NULL if it is malformed. */
static const char *read_class(const char *p, gunichar c, bool *holds)
{
	bool negated = p[1] == '!' || p[1] == '^', found = false;

	p += 1 + negated;
	for (const char *first = p; *p != ']' || p == first;) {
		const struct named_class *named = find_named_class(p);

		if (named) {
			found |= named->holds(c);
			p += strlen(named->name);
			continue;
		}
		if (!*p || *p == '/' || (p[0] == '[' && p[1] == ':'))
			return NULL;
		gunichar low = take_escaped(&p), high = low;

		if (p[0] == '-' && p[1] && p[1] != ']') {
			p++;
			high = take_escaped(&p);
		}
		if (high < low || low == '/' || high == '/')
			return NULL;
		found |= c >= low && c <= high;
	}
	*holds = found != negated;
	return p + 1;
}

/* What follows the character, escape or class at `p`, or NULL if it is malformed. */
static const char *skip_item(const char *p)
{
	bool unused;

	if (*p == '[')
		return read_class(p, 0, &unused);
	if (*p == '\\')
		return p[1] && p[1] != '/' ? p + 2 : NULL;
	return p + 1;
}

static bool check_text(const char *pattern, GError **error)
{
	if (!g_utf8_validate(pattern, -1, NULL))
		return box_fail(error, BOX_BAD_PATTERN, "? matches a byte of another encoding",
				"the glob is not UTF-8");
	if (!*pattern)
		return box_fail(error, BOX_BAD_PATTERN, "* matches every name", "the glob is empty");
	if (g_utf8_strlen(pattern, -1) > GLOB_MAX_CHARACTERS)
		return box_fail(error, BOX_TOO_LARGE, "use a shorter pattern", "the glob is longer than %d characters",
				GLOB_MAX_CHARACTERS);
	return true;
}

static bool check_syntax(const char *pattern, GError **error)
{
	int depth = 0;

	for (const char *p = pattern; *p; p = skip_item(p)) {
		if (!skip_item(p))
			return box_fail(error, BOX_BAD_PATTERN, ESCAPE_HINT, "the glob %s has %s", pattern,
					*p == '[' ? "a [class] that is unclosed or invalid" : "a stray backslash");
		depth += (*p == '{') - (*p == '}' && depth > 0);
	}
	return depth == 0 || box_fail(error, BOX_BAD_PATTERN, ESCAPE_HINT, "the glob %s has an unclosed {", pattern);
}

static void clear_alternative(void *alternative)
{
	g_strfreev(((struct alternative *)alternative)->parts);
}

static bool is_any_depth(const char *part)
{
	return part[0] == '*' && part[1] == '*' && !part[2];
}

/* Most patterns are like *.c, and need none of the general method. */
static void note_shortcuts(struct alternative *alternative)
{
	char **part = alternative->parts;

	while (is_any_depth(*part))
		part++;
	alternative->only_last = part != alternative->parts && !part[1];
	if (alternative->last[0] == '*' && !strpbrk(alternative->last + 1, "*?[\\")) {
		alternative->suffix = alternative->last + 1;
		alternative->suffix_length = strlen(alternative->suffix);
	}
}

static bool add_alternative(struct glob *glob, const char *pattern, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
	g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
	const char *last = "";

	if (glob->alternatives->len >= glob->limit)
		return box_fail(error, BOX_TOO_LARGE, "use * or a [class] in place of some braces",
				"the glob expands to more than %d alternatives", GLOB_MAX_ALTERNATIVES);
	if (g_strv_contains((const char *const *)parts, ".."))
		return box_fail(error, BOX_BAD_PATTERN, "give the directory to search as the path",
				"the glob %s holds \"..\", but a search only goes downwards", pattern);
	if (pattern[0] != '/' && !g_str_has_prefix(pattern, "./"))
		g_strv_builder_add(kept, "**");
	for (char **part = parts; *part; part++)
		if (**part && !g_str_equal(*part, "."))
			g_strv_builder_add(kept, last = *part);
	/* What is beneath a directory does not include the directory. */
	if (is_any_depth(last))
		g_strv_builder_add(kept, "*");
	/* No name is empty, so this matches nothing. */
	if (!*last)
		g_strv_builder_add(kept, "");
	struct alternative alternative = { .parts = g_strv_builder_end(kept),
					   .from_top = g_str_has_prefix(pattern, "/workspace/"),
					   .directories_only = g_str_has_suffix(pattern, "/") };

	alternative.end = alternative.parts + g_strv_length(alternative.parts);
	alternative.last = alternative.end[-1];
	note_shortcuts(&alternative);
	g_array_append_val(glob->alternatives, alternative);
	return true;
}

/* The comma or brace that ends the choice at `p`. */
static const char *end_of_choice(const char *p)
{
	for (int depth = 0; depth > 0 || (*p != ',' && *p != '}'); p = skip_item(p))
		depth += (*p == '{') - (*p == '}');
	return p;
}

static bool expand_braces(struct glob *glob, const char *pattern, GError **error)
{
	const char *open = pattern;

	while (*open && *open != '{')
		open = skip_item(open);
	if (!*open)
		return add_alternative(glob, pattern, error);
	const char *close = open;

	while (*close != '}')
		close = end_of_choice(close + 1);
	for (const char *before = open, *after; before != close; before = after) {
		after = end_of_choice(before + 1);
		g_autofree char *chosen = g_strdup_printf("%.*s%.*s%s", (int)(open - pattern), pattern,
							  (int)(after - before - 1), before + 1, close + 1);

		if (!expand_braces(glob, chosen, error))
			return false;
	}
	return true;
}

/* A part that matches only what this one spells. */
static char *escape(const char *part)
{
	GString *text = g_string_new(NULL);

	for (; *part; part++) {
		if (strchr("*?[{},\\", *part))
			g_string_append_c(text, '\\');
		g_string_append_c(text, *part);
	}
	return g_string_free(text, FALSE);
}

static char *escape_malformed_parts(const char *pattern)
{
	g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);

	for (char **part = parts; *part; part++) {
		if (!check_syntax(*part, NULL)) {
			g_autofree char *malformed = *part;

			*part = escape(malformed);
		}
	}
	return g_strjoinv("/", parts);
}

/* Adds the patterns in which some parts with braces, from `part` on, stand for what they spell. */
static bool add_spelled_braces(struct glob *glob, char **parts, char **part, GError **error)
{
	bool added = true;

	for (; added && *part; part++) {
		char *written = *part;

		if (!strchr(written, '{') || !check_syntax(written, NULL))
			continue;
		*part = escape(written);
		g_autofree char *pattern = g_strjoinv("/", parts);

		if (check_syntax(pattern, NULL))
			added = expand_braces(glob, pattern, error) && add_spelled_braces(glob, parts, part + 1, error);
		g_free(*part);
		*part = written;
	}
	return added;
}

struct glob *box_glob_parse(const char *const *patterns, GError **error)
{
	g_autoptr(Glob) glob = g_new0(struct glob, 1);
	g_autoptr(GPtrArray) sound = g_ptr_array_new_with_free_func(g_free);

	glob->alternatives = g_array_new(FALSE, FALSE, sizeof(struct alternative));
	g_array_set_clear_func(glob->alternatives, clear_alternative);
	glob->limit = GLOB_MAX_ALTERNATIVES;
	for (; *patterns; patterns++) {
		if (!check_text(*patterns, error))
			return NULL;
		char *pattern = check_syntax(*patterns, glob->fault ? NULL : &glob->fault)
					? g_strdup(*patterns)
					: escape_malformed_parts(*patterns);

		g_ptr_array_add(sound, pattern);
		if (!expand_braces(glob, pattern, error))
			return NULL;
	}
	glob->limit = MAX_WITH_SPELLED;
	for (guint i = 0; i < sound->len; i++) {
		g_auto(GStrv) parts = g_strsplit(sound->pdata[i], "/", -1);

		if (!add_spelled_braces(glob, parts, parts, error))
			return NULL;
	}
	return g_steal_pointer(&glob);
}

void box_glob_free(struct glob *glob)
{
	g_array_unref(glob->alternatives);
	g_clear_error(&glob->fault);
	g_free(glob);
}

bool box_glob_check_sound(const struct glob *glob, GError **error)
{
	if (glob->fault)
		g_propagate_error(error, g_error_copy(glob->fault));
	return !glob->fault;
}

static bool take_matching_character(const char **pattern, const char **name)
{
	gunichar c = take_character(name);
	bool holds = true;

	if (**pattern == '?')
		++*pattern;
	else if (**pattern == '[')
		*pattern = read_class(*pattern, c, &holds);
	else
		holds = **pattern && take_escaped(pattern) == c;
	return holds;
}

/* For these two, a name ends at a slash. */
static bool spells(const char *part, const char *name)
{
	for (; *part && *part == *name; part++)
		name++;
	return !*part && (!*name || *name == '/');
}

/* Only the latest star is ever tried again, so the cost is at most the lengths' product. */
static bool name_matches(const char *pattern, const char *name)
{
	const char *after_star = NULL, *retry = NULL;

	if (spells(pattern, name))
		return true;
	while (*name && *name != '/') {
		if (*pattern == '*') {
			after_star = ++pattern;
			retry = name;
		} else if (!take_matching_character(&pattern, &name)) {
			if (!after_star)
				return false;
			take_character(&retry);
			pattern = after_star;
			name = retry;
		}
	}
	return pattern[strspn(pattern, "*")] == '\0';
}

static const char *next_name(const char *path)
{
	path = strchrnul(path, '/');
	return path + (*path == '/');
}

/* The same method one level up, with ** as the star and names as the characters. */
static bool path_matches(char *const *parts, char *const *end, const char *path)
{
	char *const *after_star = NULL;
	const char *retry = NULL;

	while (*path) {
		if (parts < end && is_any_depth(*parts)) {
			after_star = ++parts;
			retry = path;
		} else if (parts < end && name_matches(*parts, path)) {
			parts++;
			path = next_name(path);
		} else if (after_star) {
			parts = after_star;
			path = retry = next_name(retry);
		} else {
			return false;
		}
	}
	return parts == end;
}

static const char *subject(const struct alternative *alternative, struct search_path path)
{
	return alternative->from_top ? path.full + 1 : path.below_start;
}

static bool last_matches(const struct alternative *alternative, const char *name)
{
	if (!alternative->suffix)
		return name_matches(alternative->last, name);
	size_t length = strlen(name);

	return length >= alternative->suffix_length &&
	       strcmp(name + length - alternative->suffix_length, alternative->suffix) == 0;
}

bool box_glob_matches(const struct glob *glob, struct search_path path, bool is_directory)
{
	const char *name = strrchr(path.full, '/') + 1;

	for (guint i = 0; i < glob->alternatives->len; i++) {
		const struct alternative *alternative = &g_array_index(glob->alternatives, struct alternative, i);

		/* The last name alone rules out most paths. */
		if ((is_directory || !alternative->directories_only) && last_matches(alternative, name) &&
		    (alternative->only_last ||
		     path_matches(alternative->parts, alternative->end, subject(alternative, path))))
			return true;
	}
	return false;
}

struct naming box_glob_naming(const struct glob *glob, struct search_path path)
{
	const char *name = strrchr(path.full, '/') + 1;
	struct naming naming = { 0 };

	for (guint i = 0; i < glob->alternatives->len; i++) {
		const struct alternative *alternative = &g_array_index(glob->alternatives, struct alternative, i);

		for (char **part = alternative->parts; *part; part++)
			if (spells(*part, name) &&
			    path_matches(alternative->parts, part + 1, subject(alternative, path)))
				*(part[1] ? &naming.as_step : &naming.as_match) = true;
	}
	return naming;
}

bool box_glob_reaches_into(const struct glob *glob, struct search_path directory)
{
	for (guint i = 0; i < glob->alternatives->len; i++) {
		const struct alternative *alternative = &g_array_index(glob->alternatives, struct alternative, i);
		const char *path = subject(alternative, directory);

		for (char **part = alternative->parts; *part; part++, path = next_name(path)) {
			if (!*path || is_any_depth(*part))
				return true;
			if (!name_matches(*part, path))
				break;
		}
	}
	return false;
}
