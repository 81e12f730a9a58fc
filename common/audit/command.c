/* A command as the log shows it, without the files that it carries. Declared in common/audit/audit.h. */
#include "common/audit/audit.h"
#include "common/audit/mask.h"
#include "common/audit/script.h"
#include "common/base/json.h"

#define PLAIN BOX_NAME_CHARACTERS "@%+=:,./-"
#define BASE64 G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/"

enum {
	LONG_RUN = 100, /* more than a SHA-256 in hex */
	MOST_DOCUMENTS = 16
};

static void leave_out(GString *shown, size_t length)
{
	g_string_append_printf(shown, "[%zu bytes left out]", length);
}

typedef struct document {
	char *file, *delimiter;
	bool literal;
} Document;

static void clear_document(struct document *document)
{
	g_free(document->file);
	g_free(document->delimiter);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Document, clear_document)

/* A plain word, bare or in quotes. */
static char *take_word(const char **at, bool *quoted)
{
	const char *start = *at + strspn(*at, " ");

	*quoted = *start == '\'' || *start == '"';
	size_t length = strspn(start + *quoted, PLAIN);

	if (!length || (*quoted && start[1 + length] != *start))
		return NULL;
	*at = start + length + (*quoted ? 2 : 0);
	return g_strndup(start + *quoted, length);
}

/* Takes only `cat >FILE <<WORD` and a newline, with the two in either order. Returns the body's start, or NULL. */
static const char *read_opening(const char *at, struct document *document)
{
	bool quoted;

	for (int i = 0; i < 2; i++) {
		at += strspn(at, " ");
		if (!document->delimiter && g_str_has_prefix(at, "<<") && at[2] != '-') {
			at += strlen("<<");
			document->delimiter = take_word(&at, &document->literal);
		} else if (!document->file && *at == '>') {
			at += at[1] == '>' ? 2 : 1;
			document->file = take_word(&at, &quoted);
		}
	}
	at += strspn(at, " ");
	if (*at != '\n' || !document->file || !document->delimiter)
		return NULL;
	return strstr(document->file, "dev/") || strstr(document->file, "proc/") ? NULL : at + 1;
}

/* The start of the delimiter's line, or the end of the text. NULL if the shell would act on something before that. */
static const char *find_end(const char *line, const struct document *document)
{
	for (size_t length = strlen(document->delimiter); *line; line += *line == '\n') {
		const char *end = strchrnul(line, '\n');

		if (end == line + length && strncmp(line, document->delimiter, length) == 0)
			break;
		for (; line < end; line++)
			if (!document->literal && (*line == '`' || *line == '\\' || g_str_has_prefix(line, "$(")))
				return NULL;
	}
	return line;
}

static bool starts_cat(const char *text, const char *at, struct box_quoting *quoting)
{
	const char *before = at;

	while (before > text && before[-1] == ' ')
		before--;
	bool is_first = before == text || (strchr("\n;&", before[-1]) && (before - text < 2 || before[-2] != '\\'));

	return is_first && box_script_is_unquoted(quoting, at);
}

/* A file that the script names again may be one that it runs. */
static bool is_used(const char *text, const char *opening, const char *end, const struct document *document)
{
	g_autofree char *name = g_path_get_basename(document->file);

	for (const char *at = text; (at = strstr(at, name)); at++) {
		bool is_whole = (at == text || !g_ascii_isalnum(at[-1])) && !g_ascii_isalnum(at[strlen(name)]);

		if (is_whole && (at < opening || at >= end))
			return true;
	}
	return false;
}

static char *without_documents(const char *text)
{
	GString *shown = g_string_new(NULL);
	struct box_quoting quoting = { .at = text };
	const char *copied = text;
	int count = 0;

	for (const char *at = text; count < MOST_DOCUMENTS && (at = strstr(at, "cat ")); at++) {
		g_auto(Document) document = { 0 };
		const char *body = starts_cat(text, at, &quoting) ? read_opening(at + strlen("cat"), &document) : NULL;
		const char *end = body ? find_end(body, &document) : NULL;

		count += body != NULL;
		if (!end || end == body || is_used(text, at, end, &document))
			continue;
		leave_out(g_string_append_len(shown, copied, body - copied), end - body);
		copied = quoting.at = end;
		at = end - 1;
		if (*end)
			g_string_append_c(shown, '\n');
	}
	g_string_append(shown, copied);
	if (copied > text && box_script_may_run_data(shown->str))
		g_string_assign(shown, text);
	return g_string_free(shown, FALSE);
}

/* Unlike a long path or name, it has letters of both cases and digits, and few slashes. */
static bool is_encoded(const char *text, const char *run, size_t length)
{
	size_t upper = 0, lower = 0, slashes = 0;

	if (length < LONG_RUN || run == text || !strchr("'\" =,", run[-1]) || box_script_starts_command(text, run))
		return false;
	for (size_t i = 0; i < length; i++) {
		upper += g_ascii_isupper(run[i]);
		lower += g_ascii_islower(run[i]);
		slashes += run[i] == '/';
	}
	return upper > length / 4 && lower > length / 8 && slashes < length / 16;
}

static char *without_base64(const char *text)
{
	GString *shown = g_string_new(NULL);
	const char *copied = text;

	for (const char *at = text; *at; at += *at != '\0') {
		size_t run = strspn(at, BASE64);

		if (is_encoded(text, at, run)) {
			leave_out(g_string_append_len(shown, copied, at - copied), run);
			copied = at + run;
		}
		at += run;
	}
	g_string_append(shown, copied);
	if (copied > text && box_script_may_run_data(shown->str))
		g_string_assign(shown, text);
	return g_string_free(shown, FALSE);
}

static char *without_contents(const char *script)
{
	g_autofree char *rest = without_documents(script);

	return without_base64(rest);
}

static bool is_shell_script(char *const *argv, size_t index)
{
	return index == 2 && (g_str_equal(argv[0], "sh") || g_str_equal(argv[0], "bash")) &&
	       (g_str_equal(argv[1], "-c") || g_str_equal(argv[1], "-lc"));
}

/* A script is masked before it is quoted, while its own quotes can still be told. */
static char *join_words(char *const *argv)
{
	g_autoptr(GString) shown = g_string_new(NULL);

	for (size_t i = 0; argv && argv[i]; i++) {
		g_autofree char *script = is_shell_script(argv, i) ? without_contents(argv[i]) : NULL;
		g_autofree char *masked = script ? box_mask_credentials(script) : NULL;
		const char *text = script ? script : argv[i];
		g_autofree char *quoted =
			*text && !text[strspn(text, PLAIN)] ? NULL : g_shell_quote(masked ? masked : text);

		g_string_append_printf(shown, "%s%s", i ? " " : "", quoted ? quoted : text);
	}
	return without_base64(shown->str);
}

char *box_audit_command_text(const struct box_launch *launch)
{
	return launch->script ? without_contents(launch->script) : join_words(launch->argv);
}

json_t *box_audit_command(const struct box_launch *launch)
{
	g_autofree char *text = box_audit_command_text(launch);
	json_t *names = json_array();

	for (size_t i = 0; launch->env && launch->env[i] && i <= BOX_AUDIT_LIST_LENGTH; i++)
		json_array_append_new(names, box_json_bytes(launch->env[i], strcspn(launch->env[i], "=")));
	return json_pack("{so so so}", "command", box_json_text(text), "workdir", box_json_text(launch->workdir),
			 "variables", names);
}
