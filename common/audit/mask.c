#include "common/audit/mask.h"

#include "common/audit/script.h"

#include <string.h>

#define KEY BOX_NAME_CHARACTERS "-"
#define ENDS_WORD " \t\r\n;|&<>()`'\"\\"

enum {
	LONGEST_KEY = 128,
	LONGEST_QUOTED = 8192,
	SHORTEST_TOKEN = 12 /* after its prefix */
};

struct masking {
	const char *text;
	const char *copied; /* all before this is dealt with */
	GString *shown;
	const char *password_flag; /* the short one of the program that was last named */
	bool examined, runs_data;
	GHashTable *run_variables;
	struct box_quoting quoting;
};

/* Put off until something looks like a credential, which in most texts nothing does. */
static void examine(struct masking *masking)
{
	if (masking->examined)
		return;
	masking->examined = true;
	masking->runs_data = box_script_may_run_data(masking->text);
	masking->run_variables = box_script_run_variables(masking->text);
}

static void hide(struct masking *masking, const char *start, const char *end)
{
	if (end <= start || start < masking->copied)
		return;
	if (!masking->shown)
		masking->shown = g_string_new(NULL);
	g_string_append(g_string_append_len(masking->shown, masking->copied, start - masking->copied), "***");
	masking->copied = end;
}

/* The end of the quotes that `at` is directly in, if all up to there is surely data. */
static const char *find_quoted_end(struct masking *masking, const char *at)
{
	examine(masking);
	if (masking->runs_data || box_script_is_unquoted(&masking->quoting, at) || masking->quoting.lost ||
	    masking->quoting.at != at || !masking->quoting.quote)
		return NULL;
	const char *end = at;

	for (; *end != masking->quoting.quote; end++) {
		bool expands = masking->quoting.quote == '"';

		if (!*end || *end == '\n' || end - at > LONGEST_QUOTED || *end == '`' || g_str_has_prefix(end, "$("))
			return NULL;
		end += expands && *end == '\\' && end[1];
	}
	return end;
}

static const char *find_word_end(const char *at, const char *stops)
{
	const char *end = at + strcspn(at, stops);

	return end > at && *end == '(' && end[-1] == '$' ? end - 1 : end;
}

static bool is_reference(const char *at, const char *end)
{
	return *at == '$' && at + 1 + strspn(at + 1, G_CSET_A_2_Z G_CSET_a_2_z "_{}" G_CSET_DIGITS) >= end &&
	       !g_ascii_isdigit(at[1]);
}

/* With `whole`, the value fills the quotes that it is in. */
static void hide_value(struct masking *masking, const char *at, bool whole)
{
	size_t quotes = strspn(at, "'\"\\");
	const char *start = at + quotes, *end = find_word_end(start, ENDS_WORD);
	const char *closing = quotes == 1 || (whole && !quotes) ? find_quoted_end(masking, start) : NULL;

	/* As in a JSON string within a shell's quotes. */
	if (closing && quotes && *at != *closing) {
		const char *inner = memchr(start, *at, closing - start);

		closing = *at == '\\' ? NULL : inner;
	}
	if (!is_reference(start, end))
		hide(masking, start, closing ? closing : end);
}

static bool has_suffix_among(const char *name, const char *const *suffixes)
{
	for (; *suffixes; suffixes++)
		if (g_str_has_suffix(name, *suffixes))
			return true;
	return false;
}

/* By its last word: API_TOKEN names a secret, and TOKEN_FILE and max_tokens do not. */
static bool names_secret(const char *key, size_t length)
{
	static const char *const endings[] = { "password",    "passwd",    "passphrase", "secret",         "token",
					       "apikey",      "accesskey", "cookie",     "authorization",  "credential",
					       "credentials", "secretkey", "_pass",      "_auth",          "_pat",
					       "signature",   "_sig",      "privatekey", "_oauth2_bearer", "_key_base",
					       "_pw",         NULL };
	char name[LONGEST_KEY + 2] = "_";

	if (length > LONGEST_KEY || length < 2)
		return false;
	for (size_t i = 0; i < length; i++)
		name[i + 1] = (char)(key[i] == '-' ? '_' : g_ascii_tolower(key[i]));
	size_t first = strspn(name, "_");

	if (g_str_has_prefix(name + first, "no_") || g_str_has_prefix(name + first, "ask_"))
		return false;
	/* Alone, these two are a sort's key and the working directory. */
	return has_suffix_among(name, endings) ||
	       (first + strlen("key") <= length && has_suffix_among(name, (const char *[]){ "_key", "_pwd", NULL }));
}

/* In `X=token: rm a` and `>token: rm a`, what follows the blank is the command. */
static bool precedes_command(const char *text, const char *key, const char *end)
{
	const char *word = key;
	char quote = 0;

	while (word > text && key - word < LONGEST_KEY &&
	       (!strchr(" \t\n;|&(", word[-1]) || (word - text > 1 && word[-2] == '\\')))
		word--;
	for (const char *at = word; at < end; at++)
		if (quote ? *at == quote : *at == '\'' || *at == '"')
			quote = (char)(quote ? 0 : *at);
	const char *mark = word + strspn(word, BOX_NAME_CHARACTERS);

	return !quote && mark < key && strchr("=<>", *mark);
}

static const char *skip_scheme(const char *at)
{
	static const char *const schemes[] = { "Bearer ", "Basic ", "Token ", "Bot ", "Digest ", "ApiKey ", NULL };

	for (const char *const *scheme = schemes; *scheme; scheme++)
		if (g_ascii_strncasecmp(at, *scheme, strlen(*scheme)) == 0)
			return at + strlen(*scheme) + strspn(at + strlen(*scheme), " ");
	return at;
}

static bool is_run_later(struct masking *masking, const char *key, size_t length)
{
	g_autofree char *name = g_strndup(key, length);

	examine(masking);
	return masking->run_variables && g_hash_table_contains(masking->run_variables, name);
}

/* KEY=VALUE, --key VALUE, Key: VALUE, "key": "VALUE" and key = "VALUE". */
static void mask_named(struct masking *masking, const char *key, size_t length)
{
	const char *end = key + length, *mark = end + strspn(end, "'\"\\");
	const char *next = mark + strspn(mark, " \t");
	bool starts_quotes = key > masking->text && strchr("'\"", key[-1]);

	if (!*next || (!strchr("=:", *next) && *key != '-') || !names_secret(key, length))
		return;
	if (*end == '=') {
		if (!is_run_later(masking, key, length))
			hide_value(masking, end + 1, starts_quotes);
		return;
	}
	const char *value = strchr("=:", *next) ? next + 1 + strspn(next + 1, " \t") : next;

	if (precedes_command(masking->text, key, next))
		return;
	if (*mark == ':' && mark == end)
		hide_value(masking, skip_scheme(value), starts_quotes);
	else if (strchr("=:", *next) && *value && strchr("'\"\\", *value))
		hide_value(masking, value, false);
	else if (g_str_has_prefix(key, "--") && mark == end && next > end && !strchr("-=:", *next))
		hide_value(masking, next, false);
}

/* USER:PASSWORD. A pair of numbers is a user and a group. */
static void mask_pair(struct masking *masking, const char *at)
{
	at += strspn(at, " \t=");
	size_t quotes = strspn(at, "'\"\\");
	const char *colon = at + quotes + strcspn(at + quotes, ENDS_WORD ":");

	if (*colon == ':' && colon[1] != '/' &&
	    at + quotes + strspn(at + quotes, G_CSET_DIGITS ":") < find_word_end(at + quotes, ENDS_WORD))
		hide_value(masking, colon + 1, quotes > 0);
}

static bool is_word(const char *word, size_t length, const char *wanted)
{
	return *word == *wanted && strlen(wanted) == length && strncmp(word, wanted, length) == 0;
}

/* Elsewhere -p is a port, and mysql's takes a password only when the two are joined. */
static void note_program(struct masking *masking, const char *word, size_t length)
{
	static const char *const flags[][2] = { { "mysql", "-p" },      { "mysqldump", "-p" }, { "mysqladmin", "-p" },
						{ "mariadb", "-p" },    { "sshpass", "-p " },  { "login", "-p " },
						{ "redis-cli", "-a " }, { "curl", "-b " } };

	for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
		if (is_word(word, length, flags[i][0]))
			masking->password_flag = flags[i][1];
}

static void mask_flag(struct masking *masking, const char *word, size_t length)
{
	const char *flag = masking->password_flag;
	bool is_short = word[1] != '-';

	if (word == masking->text || !strchr(" \t", word[-1]) || precedes_command(masking->text, word, word + length))
		return;
	if (flag && g_str_has_prefix(word, flag)) {
		hide_value(masking, word + strlen(flag), false);
		masking->password_flag = NULL;
	} else if (is_word(word, length, "--user") || is_word(word, length, "--proxy-user") ||
		   (is_short && g_ascii_tolower(word[length - 1]) == 'u')) {
		mask_pair(masking, word + length);
	} else if (g_ascii_tolower(word[1]) == 'u' && word[length] == ':') {
		mask_pair(masking, word + 2);
	}
}

/* `at` follows "://". A user without a password is a token if it is long. */
static void mask_url(struct masking *masking, const char *at)
{
	const char *end = find_word_end(at, ENDS_WORD "/");
	const char *closing = *end && strchr(";|&<>()", *end) ? find_quoted_end(masking, at) : NULL;

	if (closing)
		end = at + MIN(strcspn(at, "/ '\"\n"), (size_t)(closing - at));
	const char *host = memrchr(at, '@', end - at), *colon = host ? memchr(at, ':', host - at) : NULL;

	if (colon && !is_reference(colon + 1, host))
		hide(masking, colon + 1, host);
	else if (!colon && host && host - at >= 20)
		hide(masking, at, host);
}

static void mask_token(struct masking *masking, const char *word, size_t length)
{
	static const char *const prefixes[] = { "sk-",   "sk_live_", "sk_test_", "rk_live_",    "ghp_",   "gho_",
						"ghu_",  "ghs_",     "ghr_",     "github_pat_", "glpat-", "xoxb-",
						"xoxp-", "xoxa-",    "xapp-",    "AKIA",        "ASIA",   "AIza",
						"hf_",   "npm_",     "pypi-",    "e2b_",        "gsk_",   "dckr_pat_",
						"eyJ",   NULL };

	for (const char *const *prefix = prefixes; length > SHORTEST_TOKEN && *prefix; prefix++) {
		if (*word != **prefix || !g_str_has_prefix(word, *prefix))
			continue;
		const char *start = word + strlen(*prefix), *end = word + length;
		bool is_jwt = g_str_equal(*prefix, "eyJ");
		/* Unlike npm_config_registry. */
		bool is_random = start + strspn(start, G_CSET_a_2_z "_-") < end;

		if (end - start >= SHORTEST_TOKEN && is_random && (!is_jwt || *end == '.'))
			hide(masking, start, is_jwt ? start + strspn(start, KEY ".") : end);
	}
}

/* `at` follows the key's first line. Only lines that are one long word go, so a command among them stays. */
static void mask_private_key(struct masking *masking, const char *at)
{
	const char *start = at + (*at == '\n' ? 1 : g_str_has_prefix(at, "\\n") ? 2 : 0), *end = start;

	for (size_t length = 64; length >= 64;) {
		length = strspn(end, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/=");
		size_t newline = end[length] == '\n' ? 1 : g_str_has_prefix(end + length, "\\n") ? 2 : 0;

		if (!newline ||
		    (length < 64 && (end == start || !g_str_has_prefix(end + length + newline, "-----END"))))
			break;
		end += length + newline;
	}
	hide(masking, start, end);
}

static void mask_word(struct masking *masking, const char *word, size_t length)
{
	const char *end = word + length;

	if (g_str_has_prefix(end, "://"))
		mask_url(masking, end + strlen("://"));
	else if (is_word(word, length, "KEY-----"))
		mask_private_key(masking, end);
	else if (is_word(word, length, "Bearer") && *end == ' ' && !precedes_command(masking->text, word, end) &&
		 strspn(end + 1, KEY ".") >= SHORTEST_TOKEN)
		hide_value(masking, end + 1, false);
	else
		mask_named(masking, word, length);
	if (*word == '-')
		mask_flag(masking, word, length);
	mask_token(masking, word, length);
	note_program(masking, word, length);
}

char *box_mask_credentials(const char *text)
{
	struct masking masking = { .text = text, .copied = text, .quoting = { .at = text } };

	for (const char *at = text; *at;) {
		size_t length = g_ascii_isalnum(*at) || *at == '-' || *at == '_' ? strspn(at, KEY) : 0;

		if (length)
			mask_word(&masking, at, length);
		else if (strchr(";|&", *at) || (*at == '\n' && (at == text || at[-1] != '\\')))
			masking.password_flag = NULL;
		at = MAX(at + MAX(length, 1), masking.copied);
	}
	g_clear_pointer(&masking.run_variables, g_hash_table_unref);
	return masking.shown ? g_string_free(g_string_append(masking.shown, masking.copied), FALSE) : NULL;
}
