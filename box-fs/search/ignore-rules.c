#include "box-fs/search/ignore-rules.h"
#include "box-fs/encoding.h"

#include <fnmatch.h>
#include <locale.h>

#define SPECIAL "*?[]\\"

enum {
	MAX_COST = 4 << 20 /* for one path, in pairs of bytes that may be compared */
};

struct rule {
	const char *parts, *end; /* what is between the slashes, each followed by a NUL */
	char first, last;        /* the bytes at the ends of the last name, or 0 for any */
	bool negated, anchored, directories_only;
};

struct ignore_rules {
	GString *text;
	GArray *list;
	bool any_case;
	locale_t bytewise; /* as git is, whatever locale an engine has set */
};

struct attempt {
	int flags;
	size_t cost;
};

static char *end_without_spaces(char *line)
{
	char *end = line;

	for (char *p = line; *p;) {
		bool is_space = *p == ' ';

		p += *p == '\\' && p[1] ? 2 : 1;
		end = is_space ? end : p;
	}
	return end;
}

/* To fnmatch such a bracket stands for itself, but to git it matches nothing. */
static bool has_unclosed_class(const char *pattern)
{
	const char *open = strrchr(pattern, '[');

	return open && !strchr(open, ']') && (open == pattern || open[-1] != '\\');
}

static char plain_byte(const struct ignore_rules *rules, char byte)
{
	return (char)(strchr(SPECIAL, byte) || (rules->any_case && g_ascii_isalpha(byte)) ? 0 : byte);
}

static void add_rule(struct ignore_rules *rules, char *line)
{
	char *end = end_without_spaces(line), *start = line + (*line == '!');
	struct rule rule = { .negated = *line == '!', .directories_only = end > start && end[-1] == '/' };

	end -= rule.directories_only;
	*end = '\0';
	if (*line == '#' || end <= start || has_unclosed_class(start))
		return;
	/* An escaped slash is a slash. */
	for (char *in = start, *out = start; in <= end; in++)
		if (in[0] != '\\' || in[1] != '/')
			*out++ = *in;
	end = start + strlen(start);
	const char *slash = strrchr(start, '/');

	rule.anchored = slash != NULL;
	rule.first = plain_byte(rules, *(slash ? slash + 1 : start));
	rule.last = plain_byte(rules, end[-1]);
	rule.parts = start + (*start == '/');
	rule.end = end + 1;
	g_strdelimit(start, "/", '\0');
	g_array_append_val(rules->list, rule);
}

struct ignore_rules *ignore_rules_parse(GString *text, bool any_case)
{
	struct ignore_rules *rules = g_new(struct ignore_rules, 1);

	/* fnmatch does not fold these. */
	if (any_case) {
		g_string_replace(text, "[:upper:]", "[:alpha:]", 0);
		g_string_replace(text, "[:lower:]", "[:alpha:]", 0);
	}
	char *line = text->str + (g_str_has_prefix(text->str, BOM) ? strlen(BOM) : 0), *stop = text->str + text->len;

	*rules = (struct ignore_rules){ text, g_array_new(FALSE, FALSE, sizeof(struct rule)), any_case,
					newlocale(LC_ALL_MASK, "C", NULL) };
	for (char *end; line < stop; line = end + 1) {
		end = memchr(line, '\n', stop - line) ?: stop;
		end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
		add_rule(rules, line);
	}
	return rules;
}

void ignore_rules_free(struct ignore_rules *rules)
{
	g_string_free(rules->text, TRUE);
	g_array_unref(rules->list);
	freelocale(rules->bytewise);
	g_free(rules);
}

/* The name ends at a slash. */
static bool name_matches(struct attempt *attempt, const char *part, const char *name)
{
	size_t length = strchrnul(name, '/') - name;
	char alone[NAME_MAX + 1];

	attempt->cost += (strlen(part) + 1) * length;
	if (length > NAME_MAX || attempt->cost > MAX_COST)
		return false;
	*(char *)mempcpy(alone, name, length) = '\0';
	return fnmatch(part, alone, attempt->flags) == 0;
}

static const char *next_name(const char *path)
{
	path = strchrnul(path, '/');
	return path + (*path == '/');
}

/* Only the latest ** is ever tried again. A final one stands for at least one name. */
static bool path_matches(struct attempt *attempt, const struct rule *rule, const char *path)
{
	const char *part = rule->parts, *after_stars = NULL, *retry = NULL;

	while (*path && attempt->cost <= MAX_COST) {
		size_t length = part < rule->end ? strlen(part) : 0;

		if (length > 1 && strspn(part, "*") == length) {
			after_stars = part += length + 1;
			retry = path;
		} else if (length > 0 && name_matches(attempt, part, path)) {
			part += length + 1;
			path = next_name(path);
		} else if (after_stars) {
			part = after_stars;
			path = retry = next_name(retry);
		} else {
			return false;
		}
	}
	return part == rule->end;
}

static bool rule_matches(const struct ignore_rules *rules, struct attempt *attempt, const struct rule *rule,
			 const char *path)
{
	locale_t before = uselocale(rules->bytewise);
	bool matches = path_matches(attempt, rule, path);

	uselocale(before);
	return matches;
}

enum ruling ignore_rules_apply(const struct ignore_rules *rules, const char *path, bool is_directory)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	char last = name[strlen(name) - 1];
	struct attempt attempt = { .flags = rules->any_case ? FNM_CASEFOLD : 0 };

	for (guint i = rules->list->len; i-- > 0;) {
		const struct rule *rule = &g_array_index(rules->list, struct rule, i);

		if ((rule->last && rule->last != last) || (rule->first && rule->first != *name) ||
		    (rule->directories_only && !is_directory))
			continue;
		bool matches = rule_matches(rules, &attempt, rule, rule->anchored ? path : name);

		if (attempt.cost > MAX_COST)
			return RULES_TOO_COSTLY;
		if (matches)
			return rule->negated ? RULED_IN : RULED_OUT;
	}
	return NO_RULING;
}
