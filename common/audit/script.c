#include "common/audit/script.h"

#include <string.h>

static bool is_among(const char *word, size_t length, const char *const *list)
{
	for (; *list; list++)
		if (**list == *word && strlen(*list) == length && strncmp(word, *list, length) == 0)
			return true;
	return false;
}

static const char *skip_back(const char *text, const char *at, const char *characters)
{
	for (int left = 256; left > 0 && at > text && strchr(characters, at[-1]); left--)
		at--;
	return at;
}

bool box_script_starts_command(const char *text, const char *at)
{
	static const char *const leaders[] = { "then", "do",  "else", "if",   "elif",  "while",   "until", "eval",
					       "exec", "env", "sudo", "time", "nohup", "command", "-c",    NULL };
	const char *end = skip_back(text, at, " \t\"'"), *word = skip_back(text, end, BOX_NAME_CHARACTERS "-");

	if (end - text >= 2 && end[-1] == '\n' && end[-2] == '\\')
		return false;
	return end == text || strchr("\n;|&(){`! \t", end[-1]) || is_among(word, end - word, leaders);
}

bool box_script_may_run_data(const char *text)
{
	static const char *const evaluators[] = { "sh",    "bash", "dash",  "zsh",    "ksh",   "ash",        "eval",
						  "exec",  "ssh",  "su",    "source", "xargs", "watch",      "trap",
						  "alias", "env",  "popen", "system", "SHELL", "subprocess", NULL };
	static const char *const interpreters[] = { "python", "python3", "node", "perl", "ruby", "php", "awk", NULL };
	bool piped = false;

	for (const char *at = text; *at;) {
		size_t length = strspn(at, BOX_NAME_CHARACTERS);
		bool is_suffix = at > text && (at[-1] == '.' || at[-1] == '-');

		if (length && !is_suffix &&
		    (is_among(at, length, evaluators) || (piped && is_among(at, length, interpreters))))
			return true;
		if ((strchr("$`", *at) || (*at == '.' && at[1] == ' ')) && box_script_starts_command(text, at))
			return true;
		piped |= *at == '|';
		at += MAX(length, 1);
	}
	return false;
}

GHashTable *box_script_run_variables(const char *text)
{
	GHashTable *names = NULL;

	for (const char *at = text; (at = strchr(at, '$')); at++) {
		const char *name = at + 1 + (at[1] == '{');

		if (!box_script_starts_command(text, at))
			continue;
		if (!names)
			names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		g_hash_table_add(names, g_strndup(name, strspn(name, BOX_NAME_CHARACTERS)));
	}
	return names;
}

/* A comment, or a substitution, without quotes in it changes nothing. Returns its last character, or NULL. */
static const char *skip_plain(const char *at, const char *stops, char end)
{
	const char *last = at + strcspn(at, stops);

	return *last == end ? last : NULL;
}

static void follow(struct box_quoting *quoting)
{
	const char *at = quoting->at;

	if (*at == quoting->quote)
		quoting->quote = 0;
	else if (quoting->quote == '\'')
		;
	else if (*at == '\\')
		at += at[1] != '\0';
	else if (*at == '`' || (at[0] == '$' && at[1] == '\'') || (!quoting->quote && at[0] == '<' && at[1] == '<'))
		at = NULL;
	else if (at[0] == '$' && (at[1] == '(' || at[1] == '{'))
		at = skip_plain(at + 2, "'\"\\`#\n(){}", at[1] == '(' ? ')' : '}');
	else if (!quoting->quote && *at == '#')
		at = skip_plain(at, "'\"\\`\n<$", '\n');
	else if (!quoting->quote && (*at == '\'' || *at == '"'))
		quoting->quote = *at;
	quoting->lost = !at;
	quoting->at = at ? at + 1 : quoting->at;
}

bool box_script_is_unquoted(struct box_quoting *quoting, const char *to)
{
	while (!quoting->lost && quoting->at < to)
		follow(quoting);
	return !quoting->lost && !quoting->quote && quoting->at == to;
}
