#include "common/options/main.h"

#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
	SPARE_DESCRIPTORS = 32
};

static void default_from_variable(const struct box_invocation *run, const char *flag, char **place,
				  const char *variable)
{
	const char *value = g_getenv(variable);

	if (!*place && value && *value && box_cli_find_option(run, flag))
		*place = g_strdup(value);
}

/* The variable carries the flag to the programs that this one runs. LangBot would save a BOX__* one in its config. */
static bool apply_log_flag(bool no_log, GError **error)
{
	const char *variable = g_getenv("BOX_NO_LOG");
	bool off = no_log;

	if (!off && variable && *variable && !box_text_to_bool(variable, &off))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "BOX_NO_LOG must be 1 or 0, not \"%s\"", variable);
	if (no_log)
		g_setenv("BOX_NO_LOG", "1", TRUE);
	return !off || box_config_set("log.enabled", "false", no_log ? "--no-log" : "BOX_NO_LOG", error);
}

static bool load_settings(const struct box_invocation *run, struct box_flags *flags, GError **error)
{
	default_from_variable(run, "--session", &flags->session, "BOX_SESSION");
	default_from_variable(run, "--workspace", &flags->workspace, "BOX_WORKSPACE");
	return box_config_load(flags->config, error) && apply_log_flag(flags->no_log, error) &&
	       box_flags_configure(flags, error);
}

/*
 * GLib aborts if it cannot make its own descriptors, and a listing that could not open its files would look empty.
 * poll marks the numbers that are not open, and the highest are taken last, so one call is nearly always enough.
 */
static bool check_spare_descriptors(GError **error)
{
	struct pollfd batch[SPARE_DESCRIPTORS];
	int next = getdtablesize(), spare = 0;

	while (next > 0 && spare < SPARE_DESCRIPTORS) {
		int count = MIN(next, SPARE_DESCRIPTORS);

		for (int i = 0; i < count; i++)
			batch[i] = (struct pollfd){ .fd = --next };
		poll(batch, count, 0);
		for (int i = 0; i < count; i++)
			spare += batch[i].revents == POLLNVAL;
	}
	errno = EMFILE;
	return spare >= SPARE_DESCRIPTORS ||
	       box_fail_errno(error, "cannot start with fewer than %d free descriptors", SPARE_DESCRIPTORS);
}

void (*box_after_command)(const struct box_flags *flags, const struct box_command *command, char **arguments,
			  const GError *error);

/* GOption forgets every flag when one is bad, yet that failure too must be JSON if it was asked for. */
static bool mentions_json(char **argv)
{
	for (; *argv && !g_str_equal(*argv, "--"); argv++)
		if (g_str_equal(*argv, "--json"))
			return true;
	return false;
}

static int run_command(const struct box_command *command, struct box_flags *flags, char **arguments, GError **error)
{
	flags->json |= command->always_json;
	if (flags->json)
		box_json_expect_result();
	int status = command->run(flags, arguments, error);
	int output_failure = errno; /* a stream keeps no cause of its own for flush_output */

	if (box_after_command)
		box_after_command(flags, command, arguments, *error);
	errno = output_failure;
	return status;
}

static int parse_and_run(struct box_invocation *run, struct box_flags *flags, char **argv, GError **error)
{
	g_auto(GStrv) arguments = box_cli_parse(run, argv, flags, error);
	const struct box_command *first = box_cli_find_command(run, NULL);

	flags->json |= (first && first->always_json) || (!arguments && mentions_json(argv));
	if (!arguments)
		return 0;
	if (flags->help)
		box_cli_print_help(run);
	else if (flags->version)
		puts(flags->json ? "{\"ok\":true,\"version\":\"" BOX_VERSION "\"}" : "box " BOX_VERSION);
	else if (box_cli_check(run, arguments, error) && check_spare_descriptors(error) &&
		 load_settings(run, flags, error))
		return run_command(run->command, flags, arguments, error);
	return 0;
}

static int failure_status(const struct box_command *command, const GError *error)
{
	if (command && command->failure_status)
		return command->failure_status;
	return box_error_is(error, BOX_USAGE) ? BOX_EXIT_MISUSE : BOX_EXIT_FAILURE;
}

static void report(const GError *error, bool as_json)
{
	json_auto_t *failure = box_error_to_json(error);

	if (as_json)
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
	static struct box_flags flags; /* its values last as long as the process */
	struct box_invocation run = { .commands = commands, .general_options = box_general_options, .verb = argv[0] };
	g_autoptr(GError) error = NULL;

	json_set_alloc_funcs(g_malloc, g_free);
	signal(SIGPIPE, SIG_IGN);
	if (!box_cli_find_command(&run, NULL))
		run.verb = own_verb;
	run.lists_other_verbs = g_str_equal(run.verb, own_verb);
	if (argc > 2 && g_str_equal(argv[1], "--complete")) {
		box_cli_complete(&run, argv + 1);
		return flush_output(NULL, 0);
	}
	int status = parse_and_run(&run, &flags, argv, &error);

	if (error) {
		report(error, flags.json);
		status = failure_status(run.command, error);
	}
	return flush_output(run.command, status);
}
