/* box exec and box shell */
#include "box-exec/backends/select.h"
#include "box-exec/cli/advice.h"
#include "box-exec/cli/commands.h"
#include "box-exec/keeper/keeper.h"
#include "common/audit/audit.h"
#include "common/base/capture.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/relay.h"
#include "common/options/spec-flags.h"
#include "common/settings/config.h"
#include "common/skills/activation.h"
#include "common/spec/frame.h"
#include "common/toolchains/not-found.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static char *shell_text, *script_file, *process_name, *result_fd_text, **skill_names;
static gboolean tty, no_input;

static const GOptionEntry exec_options[] = {
	BOX_VALUE("command", 'c', &shell_text, "TEXT", "run this text with /bin/sh"),
	BOX_VALUE("script", 0, &script_file, "FILE", "run the text in this host file with /bin/sh"),
	BOX_FLAG("tty", 't', &tty, "give the command a terminal"),
	BOX_FLAG("no-stdin", 'n', &no_input, "leave stdin unread; the command's is empty"),
	BOX_VALUE("detach", 0, &process_name, "NAME", "leave it running in the session, under this name"),
	BOX_VALUE("result-fd", 0, &result_fd_text, "FD", "with --json, stream the output and print the JSON there"),
	G_OPTION_ENTRY_NULL,
};

static const GOptionEntry skill_options[] = {
	BOX_VALUES("skill", 0, &skill_names, "NAME", "mount this skill, read-only, at /workspace/.skills/NAME"),
	G_OPTION_ENTRY_NULL,
};

static char *read_script(const char *path, GError **error)
{
	GString *text = box_read_at(AT_FDCWD, path, BOX_MAX_MESSAGE);

	if (!text && errno == EFBIG)
		box_fail(error, BOX_TOO_LARGE, NULL, "the script %s is over the limit of %d MiB", path,
			 BOX_MAX_MESSAGE >> 20);
	else if (!text)
		box_fail_errno(error, "cannot read the script %s", path);
	else if (strlen(text->str) < text->len)
		box_fail(error, BOX_USAGE, "save it as UTF-8", "the script %s holds a NUL byte", path);
	return text ? g_string_free(text, *error != NULL) : NULL;
}

static bool choose_what_to_run(char **arguments, struct box_launch *launch, GError **error)
{
	int choices = (arguments[0] != NULL) + (shell_text != NULL) + (script_file != NULL);

	if (choices != 1)
		return box_fail(error, BOX_USAGE,
				"usage: box exec [OPTIONS] [--] PROGRAM [ARG...], or box exec -c TEXT",
				choices ? "give only one of a program, -c and --script" : "box exec needs a command");
	if (arguments[0])
		launch->argv = g_strdupv(arguments);
	else
		launch->script = shell_text ? g_strdup(shell_text) : read_script(script_file, error);
	return launch->argv || launch->script;
}

static void give_terminal(struct box_launch *launch)
{
	const char *type = g_getenv("TERM");

	launch->tty = true;
	box_terminal_size(&launch->rows, &launch->columns);
	launch->env = g_environ_setenv(launch->env, "TERM", type ? type : "dumb", FALSE);
}

static bool was_asked_for(const struct box_spec *spec, const char *limit)
{
	if (g_str_equal(limit, "disk"))
		return spec->disk_mb > 0;
	return box_json_contains(spec->given, g_str_equal(limit, "memory") ? "memory_mb" : limit);
}

/* A script's stderr is the command's alone, unless a limit that the script itself set does not hold. */
static void warn_of_unenforced(const struct box_spec *spec, const json_t *result)
{
	g_auto(GStrv) names = box_json_to_strv(json_object_get(result, "unenforced"));
	bool worth_saying = names[0] && isatty(STDERR_FILENO);

	for (char **name = names; *name; name++)
		worth_saying |= was_asked_for(spec, *name);
	if (!worth_saying)
		return;
	g_autofree char *list = g_strjoinv(", ", names);

	box_warn("the %s backend did not enforce: %s (see `box doctor`)", box_json_string(result, "backend"), list);
}

static void explain(const struct box_spec *spec, const json_t *result, double timeout_sec)
{
	const char *limit = box_json_string(result, "limit_hit"), *disk_notice = box_json_string(result, "disk_notice");
	g_autofree char *advice = limit ? advice_on_limit(spec, limit) : NULL;

	if (box_result_status(result) == BOX_EXIT_TIMED_OUT && json_is_null(json_object_get(result, "exit_code")))
		box_warn("the command timed out after %.15g s (--timeout)", timeout_sec);
	if (disk_notice)
		box_warn("%s", disk_notice);
	if (limit && !(disk_notice && g_str_equal(limit, "disk")))
		box_warn("the command hit the %s limit (--%s); raise it with %s", limit, limit, advice);
	if (box_json_string(result, "network_notice"))
		box_warn("%s", box_json_string(result, "network_notice"));
	if (box_json_string(result, "refusal"))
		box_warn("%s", box_json_string(result, "refusal"));
	if (box_json_string(result, "protection_notice"))
		box_warn("%s", box_json_string(result, "protection_notice"));
	warn_of_unenforced(spec, result);
}

static void capture(void *user, int stream, const char *bytes, size_t length)
{
	box_capture_add((struct box_capture *)user + stream - 1, bytes, length);
}

static int run_in_foreground(const struct box_flags *flags, const struct box_request *request, GError **error)
{
	struct box_capture captures[2] = { 0 };
	bool captured = flags->json && !result_fd_text;
	struct box_relay relay = {
		.tty = tty, .no_input = no_input, .output = captured ? capture : NULL, .user = captures
	};
	json_auto_t *reply = box_relay_run(request, &relay, error);
	json_t *result = json_object_get(reply, "result");
	g_autofree char *hidden = box_explain_not_found(reply, request->launch);

	json_object_set(result, "checkpoint", json_object_get(reply, "checkpoint"));
	if (hidden && flags->json)
		json_object_set_new(result, "hint", box_json_text(hidden));
	else if (hidden)
		box_warn("%s", hidden);
	if (result && captured) {
		box_capture_report(&captures[0], "stdout", result);
		box_capture_report(&captures[1], "stderr", result);
	}
	if (result && flags->json)
		box_json_print(result);
	else if (result)
		explain(request->spec, result, json_number_value(json_object_get(request->fields, "timeout_sec")));
	box_capture_clear(&captures[0]);
	box_capture_clear(&captures[1]);
	return relay.stdout_closed ? 128 + SIGPIPE : box_result_status(result);
}

static int run_detached(struct box_request *request, bool as_json, GError **error)
{
	request->op = "detach";
	json_object_set_new(request->fields, "process", json_string(process_name));
	json_auto_t *reply = box_ask(request, 0, error);
	json_t *ports = json_object_get(json_object_get(reply, "session"), "ports");
	json_auto_t *result =
		json_pack("{sb ss ss}", "ok", true, "session_id", request->spec->session, "process", process_name);

	json_object_set(result, "ports", json_array_size(ports) > 0 ? ports : NULL);
	json_object_set(result, "checkpoint", json_object_get(reply, "checkpoint"));
	if (reply && as_json)
		box_json_print(result);
	else if (reply)
		warn_of_unenforced(request->spec, json_object_get(reply, "session"));
	return 0;
}

/* A mistyped flag asked for nothing. */
static int log_refusal(const struct box_flags *flags, const struct box_spec *spec, const struct box_launch *launch,
		       const GError *error)
{
	if (spec)
		box_audit_set_scope(spec);
	if (!box_error_is(error, BOX_USAGE))
		box_audit_in(spec ? spec->tenant : flags->tenant, flags->session, "command",
			     box_audit_refused(box_audit_command(launch), error));
	return 0;
}

static int run_launch(const struct box_flags *flags, struct box_launch *launch, GError **error)
{
	double timeout_sec;

	if (!box_config_require_enabled("running commands", error) ||
	    !backend_check_name(box_config_string("backend"), error) ||
	    !box_run_flags(flags, &timeout_sec, &launch->workdir, &launch->env, error))
		return log_refusal(flags, NULL, launch, *error);
	g_autoptr(BoxSpec) spec = box_spec_from_flags(flags, error);
	json_auto_t *fields = json_pack("{sf s[]}", "timeout_sec", timeout_sec, "python_skills");
	struct box_request request = {
		.op = "run", .fields = fields, .spec = spec, .launch = launch, .keeper_main = keeper_main
	};

	if (!spec || !box_skills_add_mounts(spec, skill_names, json_object_get(fields, "python_skills"), error) ||
	    !box_activation_load(spec, error))
		return log_refusal(flags, spec, launch, *error);
	box_audit_set_scope(spec);
	if (tty)
		give_terminal(launch);
	return process_name ? run_detached(&request, flags->json, error) : run_in_foreground(flags, &request, error);
}

static bool check_process_name(const char *session_flag, GError **error)
{
	if (!session_flag)
		return box_fail(error, BOX_USAGE, "add --session NAME", "--detach needs a session to keep the process");
	return (*process_name && g_utf8_validate(process_name, -1, NULL)) ||
	       box_fail(error, BOX_USAGE, NULL, "--detach needs a name in UTF-8");
}

/* The relay writes to descriptor 1 itself, so only box's own result or failure goes through the stream. */
static bool divert_result(bool as_json, GError **error)
{
	gint64 fd;

	if (!as_json)
		return box_fail(error, BOX_USAGE, "add --json", "--result-fd needs a JSON result to print");
	if (!box_parse_int("--result-fd", result_fd_text, STDERR_FILENO + 1, G_MAXINT, &fd, error))
		return false;
	FILE *stream = fdopen((int)fd, "w");

	if (!stream)
		return box_fail(error, BOX_USAGE, NULL, "--result-fd: %s is not open for writing", result_fd_text);
	stdout = stream;
	return true;
}

static int run_exec(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(BoxLaunch) launch = { 0 };

	if ((result_fd_text && !divert_result(flags->json, error)) ||
	    (process_name && !check_process_name(flags->session, error)) ||
	    !choose_what_to_run(arguments, &launch, error))
		return 0;
	return run_launch(flags, &launch, error);
}

static int run_shell(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_auto(BoxLaunch) launch = { .script = g_strdup("command -v bash >/dev/null && exec bash; exec sh") };

	tty |= isatty(STDIN_FILENO);
	return run_launch(flags, &launch, error);
}

#define SANDBOX_OPTIONS \
	box_session_options, box_workspace_options, box_profile_options, box_sandbox_options, skill_options, \
		box_run_options, box_checkpoint_options

const struct box_command exec_command = {
	.name = "exec",
	.arguments = "[--] PROGRAM [ARG...]",
	.summary = "Run a command in a sandbox",
	.options = { exec_options, SANDBOX_OPTIONS },
	.max_arguments = BOX_ANY_NUMBER,
	.options_first = true,
	.failure_status = BOX_EXIT_BOX_FAILED,
	.run = run_exec,
};

static const GOptionEntry shell_options[] = {
	BOX_FLAG("tty", 't', &tty, "give the shell a terminal even if stdin is not one"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command shell_command = {
	.name = "shell",
	.summary = "Open a shell in a sandbox",
	.options = { shell_options, SANDBOX_OPTIONS },
	.failure_status = BOX_EXIT_BOX_FAILED,
	.run = run_shell,
};
