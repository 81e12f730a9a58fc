/* box mcp run */
#include "box-mcp/cli/commands.h"
#include "box-mcp/rpc/rpc.h"
#include "box-mcp/servers/server.h"
#include "box-mcp/wrap/hand-written.h"
#include "common/audit/audit.h"
#include "common/audit/mcp.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/relay.h"
#include "common/settings/profile-flags.h"

#include <poll.h>
#include <unistd.h>

enum {
	EXIT_NOT_FOUND = 127,
	/* From the end of the input to TERM. The keeper sends KILL 5 s after that. */
	EXIT_GRACE_SEC = 3,
	/* The same for a server that has been asked something, and may still be being downloaded. */
	START_GRACE_SEC = 300,
	LOG_PATIENCE_MS = 200,
};

static struct {
	struct box_mcp_tap *tap;
	struct box_rpc_lines lines;
	guint grace_timer;
	bool asked, answered, input_ended, input_mid_line, log_stuck;
} run;

/* A client that never reads our stderr must not stall the server, so what does not fit is dropped. */
static void write_log(const char *bytes, size_t length)
{
	while (length > 0) {
		struct pollfd log = { STDERR_FILENO, POLLOUT, 0 };

		run.log_stuck = poll(&log, 1, run.log_stuck ? 0 : LOG_PATIENCE_MS) <= 0;
		ssize_t written = run.log_stuck ? -1 : write(STDERR_FILENO, bytes, MIN(length, PIPE_BUF));

		if (written < 0)
			return;
		bytes += written;
		length -= written;
	}
}

G_GNUC_PRINTF(1, 2) static void note(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	g_autofree char *text = g_strdup_vprintf(format, values);

	va_end(values);
	g_autofree char *shown = box_printable_line(text), *line = g_strconcat("box: ", shown, "\n", NULL);

	write_log(line, strlen(line));
}

static gboolean on_grace_over(void *user G_GNUC_UNUSED)
{
	run.grace_timer = 0;
	box_relay_end();
	return G_SOURCE_REMOVE;
}

static void start_grace(guint seconds)
{
	g_clear_handle_id(&run.grace_timer, g_source_remove);
	run.grace_timer = g_timeout_add(seconds * 1000, on_grace_over, NULL);
}

static void write_message(const char *line, size_t length)
{
	if (!run.answered && run.input_ended)
		start_grace(EXIT_GRACE_SEC);
	run.answered = true;
	box_relay_write(STDOUT_FILENO, line, length);
	/* Only now, so that the client does not wait for the log. */
	box_mcp_tap_from_server(run.tap, line, length);
}

static void on_message(void *user G_GNUC_UNUSED, const char *line, size_t length)
{
	write_message(line, length + 1);
}

static void on_noise(void *user G_GNUC_UNUSED, const char *line, size_t length)
{
	write_log(line, length + 1);
}

/* Whoever waits for an answer to the lost message gets an error: the client for a reply, the server for a request. */
static void on_refused(void *user G_GNUC_UNUSED, const char *cause)
{
	json_auto_t *skim = box_json_skim_parse(&run.lines.skim);
	g_autofree char *message = g_strconcat("box dropped a message from the server, which ", cause, NULL);
	json_t *id = json_object_get(skim, "id");

	note("dropped a line from the server, which %s", cause);
	if (!json_is_string(id) && !json_is_number(id))
		return;
	json_auto_t *failure = rpc_error(id, RPC_INTERNAL_ERROR, message, NULL);
	g_autofree char *json = box_json_dump(failure), *line = g_strconcat(json, "\n", NULL);

	if (!json_object_get(skim, "method"))
		write_message(line, strlen(line));
	else if (!run.input_mid_line)
		box_relay_send(line, strlen(line));
}

static void on_input(void *user G_GNUC_UNUSED, const char *bytes, size_t length)
{
	if (length == 0) {
		run.input_ended = true;
		start_grace(run.asked && !run.answered ? START_GRACE_SEC : EXIT_GRACE_SEC);
		return;
	}
	run.asked = true;
	run.input_mid_line = bytes[length - 1] != '\n';
	box_mcp_tap_to_server(run.tap, bytes, length);
}

static void on_output(void *user G_GNUC_UNUSED, int stream, const char *bytes, size_t length)
{
	if (stream == STDOUT_FILENO)
		box_rpc_lines_add(&run.lines, bytes, length);
	else
		write_log(bytes, length);
}

static void on_notice(void *user G_GNUC_UNUSED, const char *text)
{
	if (*text)
		note("%s", text);
}

static void on_output_ended(void *user G_GNUC_UNUSED)
{
	box_rpc_lines_end(&run.lines);
	g_clear_handle_id(&run.grace_timer, g_source_remove);
}

static void explain(const struct box_spec *spec, const json_t *result, double timeout_sec)
{
	const char *limit = box_json_string(result, "limit_hit");
	g_autofree char *list = box_json_join(json_object_get(result, "unenforced"), ", ");

	if (g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		note("the server timed out after %.15g s (--timeout)", timeout_sec);
	if (g_strcmp0(limit, "memory") == 0 && !spec->session)
		note("the server hit its memory limit of %" G_GINT64_FORMAT " MiB (--memory)", spec->memory_mb);
	else if (limit)
		note("the server hit the %s limit (--%s)", limit, limit);
	if (box_json_string(result, "refusal"))
		note("%s", box_json_string(result, "refusal"));
	if (box_json_string(result, "network_notice"))
		note("%s", box_json_string(result, "network_notice"));
	if (*list)
		note("the %s backend did not enforce: %s (see `box doctor`)", box_json_string(result, "backend"), list);
}

char **mcp_arguments;

/* This process lasts as long as the server, and anyone on the machine may read its arguments. */
static void hide_values_in_arguments(char *const *env_flag)
{
	for (char *const *variable = env_flag; variable && *variable; variable++) {
		const char *equals = strchr(*variable, '=');
		size_t length = equals ? strlen(equals + 1) : 0;

		for (char **word = mcp_arguments; *word; word++)
			if (g_str_has_suffix(*word, *variable))
				memset(*word + strlen(*word) - length, '*', length);
	}
}

static int relay_server(const struct box_spec *spec, const struct box_launch *launch, double timeout_sec,
			GError **error)
{
	g_autofree char *name = box_audit_command_text(launch);
	json_auto_t *fields = json_pack("{sf}", "timeout_sec", timeout_sec);
	struct box_request request = { .op = "run", .fields = fields, .spec = spec, .launch = launch };
	struct box_relay relay = {
		.server = true,
		.output = on_output,
		.output_ended = on_output_ended,
		.notice = on_notice,
		.input = on_input,
	};

	run.lines = (struct box_rpc_lines){ .message = on_message, .noise = on_noise, .refused = on_refused };
	box_audit_set_scope(spec);
	run.tap = box_mcp_tap_new(spec, name);
	json_auto_t *reply = box_relay_run(&request, &relay, error);

	g_clear_pointer(&run.tap, box_mcp_tap_free);
	if (!reply)
		return 0;
	explain(spec, json_object_get(reply, "result"), timeout_sec);
	return relay.stdout_closed ? 128 + SIGPIPE : box_result_status(json_object_get(reply, "result"));
}

static int run_server(const struct box_flags *flags, char **command, GError **error)
{
	json_auto_t *server = server_from_command_line(flags, command, error);
	g_autoptr(BoxSpec) spec = NULL;
	g_auto(BoxLaunch) launch = { 0 };
	g_autofree char *dropped = server ? hand_written_take_variables(server, mcp_arguments) : NULL;

	hide_values_in_arguments(flags->env);
	if (dropped)
		note("%s", dropped);
	if (!server || !server_prepare(NULL, server, &spec, &launch, flags->tenant, error))
		return 0;
	g_autofree char *hidden = server_hidden_paths(server, spec, &launch);

	if (hidden)
		note("%s", hidden);
	double timeout_sec = flags->timeout
				     ? g_ascii_strtod(flags->timeout, NULL)
				     : json_number_value(box_profile_flag(box_profile_find(spec->profile), "timeout"));

	return relay_server(spec, &launch, timeout_sec, error);
}

static int run_run(const struct box_flags *flags, char **command, GError **error)
{
	int status = run_server(flags, command, error);

	if (!*error || !box_error_is(*error, BOX_PROGRAM_NOT_FOUND))
		return status;
	box_print_error(*error);
	g_clear_error(error);
	return EXIT_NOT_FOUND;
}

const struct box_command mcp_run_command = {
	.name = "mcp run",
	.arguments = "[--] [COMMAND [ARG...]]",
	.summary = "Run a stdio MCP server in a sandbox",
	.options = { SERVER_OPTIONS },
	.max_arguments = BOX_ANY_NUMBER,
	.options_first = true,
	.failure_status = BOX_EXIT_BOX_FAILED,
	.run = run_run,
};
