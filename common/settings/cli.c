#include "common/settings/cli.h"

#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
	SPARE_DESCRIPTORS = 32
};

static gboolean version_wanted;

static const GOptionEntry general_options[] = {
	BOX_VALUE("config", 0, &box_flags.config, "FILE", "read the settings from this file ($BOX_CONFIG)"),
	BOX_VALUE("tenant", 0, &box_flags.tenant, "NS", "use this LangBot tenant's data"),
	BOX_FLAG("json", 0, &box_flags.json, "print one JSON object, for a failure too"),
	BOX_FLAG("no-log", 0, &box_flags.no_log, "keep this out of the audit log ($BOX_NO_LOG)"),
	BOX_FLAG("help", 'h', &box_flags.help, "show this help"),
	BOX_FLAG("version", 0, &version_wanted, "show the version"),
	G_OPTION_ENTRY_NULL,
};

/* One run of a program. */
struct invocation {
	const struct box_command *const *commands;
	const char *verb;
	bool lists_other_verbs;
	const struct box_command *command; /* NULL while only the verb of a group is known */
};

/* What follows the verb in a command's name: "" for a verb that stands alone, NULL for another verb's command. */
static const char *subcommand_of(const struct box_command *command, const char *verb)
{
	if (!g_str_has_prefix(command->name, verb))
		return NULL;
	const char *rest = command->name + strlen(verb);

	return *rest == ' ' ? rest + 1 : *rest ? NULL : rest;
}

/* With a NULL word, any command of the verb. */
static const struct box_command *find_command(const struct invocation *run, const char *word)
{
	for (const struct box_command *const *command = run->commands; *command; command++) {
		const char *subcommand = subcommand_of(*command, run->verb);

		if (subcommand && (!word || g_str_equal(subcommand, word)))
			return *command;
	}
	return NULL;
}

/* The command's tables of options, then the general one, then NULL. The command may be NULL. */
static const GOptionEntry *option_table(const struct box_command *command, size_t index)
{
	size_t own = 0;

	for (; command && own < G_N_ELEMENTS(command->options) && command->options[own]; own++)
		if (own == index)
			return command->options[own];
	return index == own ? general_options : NULL;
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

static void print_commands(const struct invocation *run, const char *heading, bool of_this_verb)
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

static void print_help(const struct invocation *run)
{
	if (run->command) {
		g_autofree char *usage = usage_line(run->command);

		printf("Usage: %s\n\n%s\n", usage, run->command->summary);
	} else {
		printf("Usage: box %s COMMAND [OPTIONS]\n", run->verb);
		print_commands(run, "Commands:", true);
	}
	printf("\nOptions:\n");
	for (size_t i = 0; option_table(run->command, i); i++)
		print_options(option_table(run->command, i));
	if (run->lists_other_verbs)
		print_commands(run, "Related commands of box:", false);
}

static const GOptionEntry *find_option(const struct box_command *command, const char *word)
{
	const GOptionEntry *row;

	for (size_t i = 0; (row = option_table(command, i)); i++)
		for (; row->long_name; row++)
			if (word[1] == '-' ? g_str_equal(word + 2, row->long_name)
					   : word[1] == row->short_name && !word[2])
				return row;
	return NULL;
}

/* The index of the first word from `at` on that is neither an option nor an option's value, or of a "--". */
static guint skip_options(const struct box_command *command, const GPtrArray *words, guint at)
{
	for (; at < words->len; at++) {
		const char *word = words->pdata[at];

		if (word[0] != '-' || !word[1] || g_str_equal(word, "--"))
			break;
		const GOptionEntry *option = find_option(command, word);

		at += option && option->arg != G_OPTION_ARG_NONE;
	}
	return MIN(at, words->len);
}

/* GOption forgets every flag when one is bad, yet that failure too must be JSON if it was asked for. */
static bool mentions_json(char **argv)
{
	for (; *argv && !g_str_equal(*argv, "--"); argv++)
		if (g_str_equal(*argv, "--json"))
			return true;
	return false;
}

static bool refuse_subcommand(const struct invocation *run, const char *word, GError **error)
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
static bool choose_command(struct invocation *run, GPtrArray *words, GError **error)
{
	run->command = find_command(run, "");
	guint at = run->command ? words->len : skip_options(find_command(run, NULL), words, 1);

	if (at + 1 < words->len && g_str_equal(words->pdata[at], "--"))
		at++;
	if (at == words->len)
		return true;
	const char *word = g_ptr_array_steal_index(words, at);

	run->command = find_command(run, word);
	return run->command || refuse_subcommand(run, word, error);
}

/* GOption takes -C 2 but not -C2. */
static void detach_values(const struct box_command *command, GPtrArray *words)
{
	for (guint at = 1; at < words->len && !g_str_equal(words->pdata[at], "--"); at++) {
		char *word = words->pdata[at];

		if (word[0] != '-' && command->options_first)
			break;
		if (word[0] != '-' || !word[1])
			continue;
		const char letter[] = { '-', word[1], '\0' };
		const GOptionEntry *option = find_option(command, word[1] == '-' ? word : letter);

		if (!option || option->arg == G_OPTION_ARG_NONE)
			continue;
		if (word[1] != '-' && word[2]) {
			words->pdata[at] = (char *)g_intern_string(letter);
			g_ptr_array_insert(words, (int)at + 1, word + 2);
		}
		at++;
	}
}

static bool parse_options(const struct invocation *run, GPtrArray *words, char ***arguments, GError **error)
{
	/* Collected in this way, the arguments come without the "--" that ends the options. */
	const GOptionEntry rest[] = { BOX_VALUES(G_OPTION_REMAINING, 0, arguments, NULL, NULL), G_OPTION_ENTRY_NULL };
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) cause = NULL;

	if (run->command)
		detach_values(run->command, words);
	int argc = (int)words->len;

	g_ptr_array_add(words, NULL);
	char **argv = (char **)words->pdata;

	g_option_context_set_help_enabled(context, FALSE);
	g_option_context_set_strict_posix(context, run->command && run->command->options_first);
	for (size_t i = 0; option_table(run->command, i); i++)
		g_option_context_add_main_entries(context, option_table(run->command, i), NULL);
	g_option_context_add_main_entries(context, rest, NULL);
	if (g_option_context_parse(context, &argc, &argv, &cause))
		return true;
	g_autofree char *hint = g_strdup_printf("see `box %s --help`", run->command ? run->command->name : run->verb);

	return box_fail(error, BOX_USAGE, hint, "%c%s", g_ascii_tolower(cause->message[0]), cause->message + 1);
}

static bool check_argument_count(const struct box_command *command, char **arguments, GError **error)
{
	int count = (int)g_strv_length(arguments);

	if (count >= command->min_arguments && count <= command->max_arguments)
		return true;
	g_autofree char *usage = usage_line(command);
	g_autofree char *hint = g_strconcat("usage: ", usage, NULL);

	if (count < command->min_arguments)
		return box_fail(error, BOX_USAGE, hint, "box %s needs %s", command->name, command->arguments);
	return box_fail(error, BOX_USAGE, hint, "box %s does not expect the argument \"%s\"", command->name,
			arguments[command->max_arguments]);
}

static void default_from_variable(const struct box_command *command, const char *flag, char **place,
				  const char *variable)
{
	const char *value = g_getenv(variable);

	if (!*place && value && *value && find_option(command, flag))
		*place = g_strdup(value);
}

/* The variable carries the flag to the programs that this one runs. LangBot would save a BOX__* one in its config. */
static bool apply_log_flag(GError **error)
{
	const char *variable = g_getenv("BOX_NO_LOG");
	bool off = box_flags.no_log;

	if (!off && variable && *variable && !box_text_to_bool(variable, &off))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "BOX_NO_LOG must be 1 or 0, not \"%s\"", variable);
	if (box_flags.no_log)
		g_setenv("BOX_NO_LOG", "1", TRUE);
	return !off || box_config_set("log.enabled", "false", box_flags.no_log ? "--no-log" : "BOX_NO_LOG", error);
}

static bool load_settings(const struct box_command *command, GError **error)
{
	default_from_variable(command, "--session", &box_flags.session, "BOX_SESSION");
	default_from_variable(command, "--workspace", &box_flags.workspace, "BOX_WORKSPACE");
	return box_config_load(box_flags.config, error) && apply_log_flag(error) &&
	       (!box_flags.profile || box_config_set("local.profile", box_flags.profile, "--profile", error)) &&
	       (!box_flags.image || box_config_set("local.image", box_flags.image, "--image", error)) &&
	       (!box_flags.backend || box_config_set("backend", box_flags.backend, "--backend", error));
}

/* GLib aborts if it cannot make its own descriptors, and a listing that could not open its files would look empty. */
static bool check_spare_descriptors(GError **error)
{
	int spare[SPARE_DESCRIPTORS], count = 0;

	while (count < SPARE_DESCRIPTORS && (spare[count] = dup(STDIN_FILENO)) >= 0)
		count++;
	bool enough = count == SPARE_DESCRIPTORS ||
		      box_fail_errno(error, "cannot start with fewer than %d free descriptors", SPARE_DESCRIPTORS);

	while (count > 0)
		close(spare[--count]);
	return enough;
}

static void print_version(void)
{
	if (box_flags.json)
		puts("{\"ok\":true,\"version\":\"" BOX_VERSION "\"}");
	else
		puts("box " BOX_VERSION);
}

void (*box_after_command)(const struct box_command *command, char **arguments, const GError *error);

static int run_command(const struct box_command *command, char **arguments, GError **error)
{
	int status = command->run(arguments, error);

	if (box_after_command)
		box_after_command(command, arguments, *error);
	return status;
}

static int parse_and_run(struct invocation *run, int argc, char **argv, GError **error)
{
	g_autoptr(GPtrArray) words = g_ptr_array_sized_new(argc + 1);
	g_auto(GStrv) arguments = NULL;
	const struct box_command *first = find_command(run, NULL);
	bool always_json = first && first->always_json;

	for (int i = 0; i < argc; i++)
		g_ptr_array_add(words, argv[i]);
	if (!choose_command(run, words, error) || !parse_options(run, words, &arguments, error)) {
		box_flags.json = always_json || mentions_json(argv);
		return 0;
	}
	box_flags.json |= always_json;
	if (!arguments)
		arguments = g_new0(char *, 1);
	if (box_flags.help)
		print_help(run);
	else if (version_wanted)
		print_version();
	else if (!run->command)
		refuse_subcommand(run, NULL, error);
	else if (check_argument_count(run->command, arguments, error) && check_spare_descriptors(error) &&
		 load_settings(run->command, error))
		return run_command(run->command, arguments, error);
	return 0;
}

static void offer(const char *partial, const char *word, const char *summary)
{
	if (g_str_has_prefix(word, partial))
		printf("%s\t%s\n", word, summary);
}

static void offer_options(const struct box_command *command, const char *partial)
{
	const GOptionEntry *row;

	for (size_t i = 0; (row = option_table(command, i)); i++) {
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

/* For the shells' completion: prints what the last word could become, each with a tab and a summary. */
static void complete(struct invocation *run, char **typed)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();

	for (; typed[1]; typed++)
		g_ptr_array_add(words, *typed);
	const char *partial = *typed;

	if (!choose_command(run, words, NULL))
		return;
	for (guint at = 1; at < words->len; at++) {
		const char *word = words->pdata[at];
		const GOptionEntry *option = word[0] == '-' && word[1] ? find_option(run->command, word) : NULL;

		if (g_str_equal(word, "--") || (word[0] != '-' && run->command && run->command->options_first))
			return;
		if (option && option->arg != G_OPTION_ARG_NONE && ++at == words->len) {
			offer_values(option, partial);
			return;
		}
	}
	if (partial[0] == '-')
		offer_options(run->command, partial);
	for (const struct box_command *const *command = run->commands; !run->command && *command; command++)
		if (subcommand_of(*command, run->verb))
			offer(partial, subcommand_of(*command, run->verb), (*command)->summary);
}

static int failure_status(const struct box_command *command, const GError *error)
{
	if (command && command->failure_status)
		return command->failure_status;
	return box_error_is(error, BOX_USAGE) ? BOX_EXIT_MISUSE : BOX_EXIT_FAILURE;
}

static void report(const GError *error)
{
	json_auto_t *failure = box_error_to_json(error);

	if (box_flags.json)
		box_json_print(failure);
	else
		box_print_error(error);
}

static int flush_output(const struct box_command *command, int status)
{
	g_autoptr(GError) error = NULL;

	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	if (errno == EPIPE) /* the reader has had enough, which needs no message */
		return 128 + SIGPIPE;
	box_fail_errno(&error, "cannot write to standard output");
	box_print_error(error);
	return failure_status(command, error);
}

/* Otherwise the next file to be opened would be taken for a standard stream. A closed input stays unreadable, so that
 * it does not pass for an empty one. */
static bool open_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_WRONLY) != fd)
			return false;
	return true;
}

int box_main(const char *own_verb, const struct box_command *const *commands, int argc, char **argv)
{
	if (!open_standard_descriptors() || argc < 1)
		return BOX_EXIT_FAILURE;
	struct invocation run = { .commands = commands, .verb = argv[0] };
	g_autoptr(GError) error = NULL;

	json_set_alloc_funcs(g_malloc, g_free);
	signal(SIGPIPE, SIG_IGN);
	if (!find_command(&run, NULL))
		run.verb = own_verb;
	run.lists_other_verbs = g_str_equal(run.verb, own_verb);
	if (argc > 2 && g_str_equal(argv[1], "--complete")) {
		complete(&run, argv + 1);
		return flush_output(NULL, 0);
	}
	int status = parse_and_run(&run, argc, argv, &error);

	if (error) {
		report(error);
		status = failure_status(run.command, error);
	}
	return flush_output(run.command, status);
}
