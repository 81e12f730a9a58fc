#include "common/settings/cli.h"

#include <stdio.h>

/* What follows the verb in a command's name: "" for a verb that stands alone, NULL for another verb's command. */
static const char *subcommand_of(const struct box_command *command, const char *verb)
{
	if (!g_str_has_prefix(command->name, verb))
		return NULL;
	const char *rest = command->name + strlen(verb);

	return *rest == ' ' ? rest + 1 : *rest ? NULL : rest;
}

const struct box_command *box_cli_find_command(const struct box_invocation *run, const char *word)
{
	for (const struct box_command *const *command = run->commands; *command; command++) {
		const char *subcommand = subcommand_of(*command, run->verb);

		if (subcommand && (!word || g_str_equal(subcommand, word)))
			return *command;
	}
	return NULL;
}

/* The command's tables of options, then the general one, then NULL. The command may be NULL. */
static const GOptionEntry *option_table(const struct box_invocation *run, size_t index)
{
	const struct box_command *command = run->command;
	size_t own = 0;

	for (; command && own < G_N_ELEMENTS(command->options) && command->options[own]; own++)
		if (own == index)
			return command->options[own];
	return index == own ? run->general_options : NULL;
}

static void print_help_row(const char *term, const char *text)
{
	enum {
		TERM_WIDTH = 24
	};

	if (strlen(term) > TERM_WIDTH)
		printf("  %s\n  %*s  %s\n", term, TERM_WIDTH, "", text);
	else
		printf("  %-*s  %s\n", TERM_WIDTH, term, text);
}

static void print_options(const GOptionEntry *table)
{
	for (const GOptionEntry *row = table; row->long_name; row++) {
		char letter[] = { '-', row->short_name, ',', '\0' };
		g_autofree char *term = g_strdup_printf("%3s --%s %s", row->short_name ? letter : "", row->long_name,
							row->arg_description ? row->arg_description : "");

		if (!(row->flags & G_OPTION_FLAG_HIDDEN))
			print_help_row(g_strchomp(term), row->description);
	}
}

static void print_commands(const struct box_invocation *run, const char *heading, bool of_this_verb)
{
	for (const struct box_command *const *command = run->commands; *command; command++) {
		if ((subcommand_of(*command, run->verb) != NULL) != of_this_verb)
			continue;
		if (heading)
			printf("\n%s\n", g_steal_pointer(&heading));
		print_help_row((*command)->name, (*command)->summary);
	}
}

static char *usage_line(const struct box_command *command)
{
	return g_strchomp(
		g_strdup_printf("box %s [OPTIONS] %s", command->name, command->arguments ? command->arguments : ""));
}

void box_cli_print_help(const struct box_invocation *run)
{
	if (run->command) {
		g_autofree char *usage = usage_line(run->command);

		printf("Usage: %s\n\n%s\n", usage, run->command->summary);
	} else {
		printf("Usage: box %s COMMAND [OPTIONS]\n", run->verb);
		print_commands(run, "Commands:", true);
	}
	printf("\nOptions:\n");
	for (size_t i = 0; option_table(run, i); i++)
		print_options(option_table(run, i));
	if (run->lists_other_verbs)
		print_commands(run, "Related commands of box:", false);
}

const GOptionEntry *box_cli_find_option(const struct box_invocation *run, const char *word)
{
	const GOptionEntry *row;

	for (size_t i = 0; (row = option_table(run, i)); i++)
		for (; row->long_name; row++)
			if (word[1] == '-' ? g_str_equal(word + 2, row->long_name)
					   : word[1] == row->short_name && !word[2])
				return row;
	return NULL;
}

/* The index of the first word from `at` on that is neither an option nor an option's value, or of a "--". */
static guint skip_options(const struct box_invocation *run, const GPtrArray *words, guint at)
{
	for (; at < words->len; at++) {
		const char *word = words->pdata[at];

		if (word[0] != '-' || !word[1] || g_str_equal(word, "--"))
			break;
		const GOptionEntry *option = box_cli_find_option(run, word);

		at += option && option->arg != G_OPTION_ARG_NONE;
	}
	return MIN(at, words->len);
}

static bool refuse_subcommand(const struct box_invocation *run, const char *word, GError **error)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autofree char *hint = g_strdup_printf("see `box %s --help`", run->verb);

	for (const struct box_command *const *command = run->commands; *command; command++)
		if (subcommand_of(*command, run->verb))
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
					       subcommand_of(*command, run->verb));
	if (word)
		return box_fail(error, BOX_USAGE, hint, "box %s has no command \"%s\"; it has %s", run->verb, word,
				names->str);
	return box_fail(error, BOX_USAGE, hint, "box %s needs a command: %s", run->verb, names->str);
}

/* Takes the subcommand's word, if there is one, out of `words`. */
static bool choose_command(struct box_invocation *run, GPtrArray *words, GError **error)
{
	struct box_invocation first = *run;

	first.command = box_cli_find_command(run, NULL);
	run->command = box_cli_find_command(run, "");
	guint at = run->command ? words->len : skip_options(&first, words, 1);

	if (at + 1 < words->len && g_str_equal(words->pdata[at], "--"))
		at++;
	if (at == words->len)
		return true;
	const char *word = g_ptr_array_steal_index(words, at);

	run->command = box_cli_find_command(run, word);
	return run->command || refuse_subcommand(run, word, error);
}

/* GOption takes -C 2 but not -C2. It also drops the first "--", so a command that wants one gets a second. */
static void prepare_words(const struct box_invocation *run, GPtrArray *words)
{
	guint at = 1;

	for (; at < words->len && !g_str_equal(words->pdata[at], "--"); at++) {
		char *word = words->pdata[at];

		if (word[0] != '-' && run->command->options_first)
			break;
		if (word[0] != '-' || !word[1])
			continue;
		const char letter[] = { '-', word[1], '\0' };
		const GOptionEntry *option = box_cli_find_option(run, word[1] == '-' ? word : letter);

		if (!option || option->arg == G_OPTION_ARG_NONE)
			continue;
		if (word[1] != '-' && word[2]) {
			words->pdata[at] = (char *)g_intern_string(letter);
			g_ptr_array_insert(words, (int)at + 1, word + 2);
		}
		at++;
	}
	if (at < words->len && run->command->keeps_separator)
		g_ptr_array_insert(words, (int)at, words->pdata[at]);
}

void *box_option_place(const GOptionEntry *row, const void *values)
{
	return row->flags & BOX_OPTION_BY_OFFSET ? (char *)values + (size_t)row->arg_data : row->arg_data;
}

static void add_options(GOptionContext *context, const GOptionEntry *table, void *values)
{
	g_autoptr(GArray) placed = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));

	for (; table->long_name; table++) {
		GOptionEntry row = *table;

		row.arg_data = box_option_place(table, values);
		row.flags &= ~BOX_OPTION_BY_OFFSET;
		g_array_append_val(placed, row);
	}
	g_option_context_add_main_entries(context, &g_array_index(placed, GOptionEntry, 0), NULL);
}

static bool parse_options(const struct box_invocation *run, GPtrArray *words, void *values, char ***arguments,
			  GError **error)
{
	/* Collected in this way, the arguments come without the "--" that ends the options. */
	const GOptionEntry rest[] = { BOX_VALUES(G_OPTION_REMAINING, 0, arguments, NULL, NULL), G_OPTION_ENTRY_NULL };
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) cause = NULL;

	if (run->command)
		prepare_words(run, words);
	int argc = (int)words->len;

	g_ptr_array_add(words, NULL);
	char **argv = (char **)words->pdata;

	g_option_context_set_help_enabled(context, FALSE);
	g_option_context_set_strict_posix(context, run->command && run->command->options_first);
	for (size_t i = 0; option_table(run, i); i++)
		add_options(context, option_table(run, i), values);
	g_option_context_add_main_entries(context, rest, NULL);
	if (g_option_context_parse(context, &argc, &argv, &cause))
		return true;
	g_autofree char *hint = g_strdup_printf("see `box %s --help`", run->command ? run->command->name : run->verb);

	return box_fail(error, BOX_USAGE, hint, "%c%s", g_ascii_tolower(cause->message[0]), cause->message + 1);
}

char **box_cli_parse(struct box_invocation *run, char **argv, void *values, GError **error)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	g_auto(GStrv) arguments = NULL;

	for (; *argv; argv++)
		g_ptr_array_add(words, *argv);
	if (!choose_command(run, words, error) || !parse_options(run, words, values, &arguments, error))
		return NULL;
	return arguments ? g_steal_pointer(&arguments) : g_new0(char *, 1);
}

bool box_cli_check(const struct box_invocation *run, char **arguments, GError **error)
{
	const struct box_command *command = run->command;
	int count = (int)g_strv_length(arguments);

	if (!command)
		return refuse_subcommand(run, NULL, error);
	if (count >= command->min_arguments && count <= command->max_arguments)
		return true;
	g_autofree char *usage = usage_line(command);
	g_autofree char *hint = g_strconcat("usage: ", usage, NULL);

	if (count < command->min_arguments)
		return box_fail(error, BOX_USAGE, hint, "box %s needs %s", command->name, command->arguments);
	return box_fail(error, BOX_USAGE, hint, "box %s does not expect the argument \"%s\"", command->name,
			arguments[command->max_arguments]);
}

static void offer(const char *partial, const char *word, const char *summary)
{
	if (g_str_has_prefix(word, partial))
		printf("%s\t%s\n", word, summary);
}

static void offer_options(const struct box_invocation *run, const char *partial)
{
	const GOptionEntry *row;

	for (size_t i = 0; (row = option_table(run, i)); i++) {
		for (; row->long_name; row++) {
			g_autofree char *word = g_strconcat("--", row->long_name, NULL);

			if (!(row->flags & G_OPTION_FLAG_HIDDEN))
				offer(partial, word, row->description);
		}
	}
}

/* Only a value that is described as its choices, such as "on|off". */
static void offer_values(const GOptionEntry *option, const char *partial)
{
	g_auto(GStrv) choices = g_strsplit(option->arg_description, "|", 0);

	for (char **choice = choices; g_ascii_islower(*option->arg_description) && *choice; choice++)
		offer(partial, *choice, option->description);
}

void box_cli_complete(struct box_invocation *run, char **typed)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();

	for (; typed[1]; typed++)
		g_ptr_array_add(words, *typed);
	const char *partial = *typed;

	if (!choose_command(run, words, NULL))
		return;
	for (guint at = 1; at < words->len; at++) {
		const char *word = words->pdata[at];
		const GOptionEntry *option = word[0] == '-' && word[1] ? box_cli_find_option(run, word) : NULL;

		if (g_str_equal(word, "--") || (word[0] != '-' && run->command && run->command->options_first))
			return;
		if (option && option->arg != G_OPTION_ARG_NONE && ++at == words->len) {
			offer_values(option, partial);
			return;
		}
	}
	if (partial[0] == '-')
		offer_options(run, partial);
	for (const struct box_command *const *command = run->commands; !run->command && *command; command++)
		if (subcommand_of(*command, run->verb))
			offer(partial, subcommand_of(*command, run->verb), (*command)->summary);
}
