#include "box-exec/cli/call-process.h"

#include "box-exec/cli/call-hints.h"
#include "box-exec/cli/excerpt.h"
#include "box-exec/cli/saved-output.h"
#include "common/base/json.h"
#include "common/base/screen.h"
#include "common/base/token.h"
#include "common/client/relay.h"

enum {
	LISTED_CHARACTERS = 200, /* of a command */
	LISTED_ENDED = 16,
	PAUSE_MS = 300, /* so that an answer comes with the echo before it, and the exit code with the last line */
};

static void copy_fields(json_t *to, const json_t *from, const char *const *keys)
{
	for (; *keys; keys++)
		json_object_set(to, *keys, json_object_get(from, *keys));
}

static json_t *add_ports(json_t *result, const json_t *reply)
{
	json_t *ports = json_object_get(json_object_get(reply, "session"), "ports");

	if (json_array_size(ports) > 0)
		json_object_set(result, "ports", ports);
	return result;
}

json_t *call_start_process(const struct box_spec *spec, struct box_launch *launch, double timeout_sec, GError **error)
{
	g_autofree char *token = box_token_new();
	/* Random, so that an id from before a restart names no other process. */
	g_autofree char *id = g_strdup_printf("bg-%.6s", token);
	g_autofree char *listed =
		g_utf8_substring(launch->script, 0, MIN(g_utf8_strlen(launch->script, -1), LISTED_CHARACTERS));
	json_auto_t *fields = json_pack("{ss sb sf sb s[] s{ss}}", "process", id, "background", true, "timeout_sec",
					timeout_sec, "bash", true, "python_skills", "about", "background", listed);

	/* Python would keep what it prints to a pipe until it exits. */
	launch->env = g_environ_setenv(launch->env, "PYTHONUNBUFFERED", "1", FALSE);
	json_auto_t *reply = box_ask(
		&(struct box_request){ .op = "detach", .fields = fields, .spec = spec, .launch = launch }, 0, error);

	if (!reply)
		return NULL;
	json_t *result = json_pack("{ss ss ss}", "process_id", id, "status", "running", "session_id", spec->session);

	copy_fields(result, json_object_get(reply, "session"),
		    (const char *[]){ "backend", "unenforced", "isolated", NULL });
	add_ports(result, reply);
	json_object_set(result, "checkpoint", json_object_get(reply, "checkpoint"));
	if (timeout_sec > 0)
		json_object_set_new(
			result, "hint",
			json_sprintf("It will be killed after %.15g s. Without timeout_sec it would run on.",
				     timeout_sec));
	return result;
}

static json_t *list_processes(const struct box_spec *spec, GError **error)
{
	struct box_request request = { .op = "show", .tenant = spec->tenant, .session = spec->session };
	json_auto_t *reply = box_ask(&request, 0, error);

	if (!reply && !box_error_is(*error, BOX_SESSION_NOT_FOUND))
		return NULL;
	const json_t *all = json_object_get(json_object_get(reply, "session"), "processes");
	json_t *list = json_array();

	g_clear_error(error);
	for (size_t ended = 0, i = json_array_size(all); i-- > 0;) {
		const json_t *process = json_array_get(all, i);
		const char *command = box_json_string(json_object_get(process, "about"), "background");
		bool running = g_strcmp0(box_json_string(process, "status"), "running") == 0;

		if (command && (running || ended++ < LISTED_ENDED))
			json_array_insert_new(list, 0,
					      json_pack("{sO ss sb sO}", "process_id", json_object_get(process, "name"),
							"command", command, "running", running, "exit_code",
							json_object_get(process, "exit_code")));
	}
	return add_ports(json_pack("{so}", "processes", list), reply);
}

struct reading {
	struct box_screen *screen;
	GString *text;
	struct excerpt excerpt;
};

static void on_output(void *user, int stream G_GNUC_UNUSED, const char *bytes, size_t length)
{
	struct reading *reading = user;

	box_screen_feed(reading->screen, bytes, length, g_string_truncate(reading->text, 0));
	excerpt_add(&reading->excerpt, reading->text->str, reading->text->len);
}

/* The reply counts what was dropped. */
static void ignore_notice(void *user G_GNUC_UNUSED, const char *text G_GNUC_UNUSED)
{
}

static json_t *describe(const struct box_spec *spec, const json_t *reply, struct reading *reading)
{
	const json_t *outcome = json_object_get(reply, "result");
	json_t *result = json_pack("{sO sn}", "running", json_object_get(reply, "running"), "exit_code");

	copy_fields(result, outcome, (const char *[]){ "exit_code", "status", "limit_hit", "refused_hosts", NULL });
	json_object_set(result, "checkpoint", json_object_get(reply, "checkpoint"));
	if (box_json_int(reply, "dropped_bytes"))
		copy_fields(result, reply, (const char *[]){ "dropped_bytes", NULL });
	box_screen_finish(reading->screen, g_string_truncate(reading->text, 0));
	excerpt_add(&reading->excerpt, reading->text->str, reading->text->len);
	excerpt_report(&reading->excerpt, "output", result);
	call_add_process_hint(result, outcome, spec);
	if (box_json_bool(result, "output_truncated"))
		saved_output_report(spec, &reading->excerpt.whole, &(struct spool){ 0 }, result);
	return result;
}

static json_t *steer(const struct box_spec *spec, const json_t *arguments, bool ends, GError **error)
{
	const char *id = box_json_string(arguments, "process_id");
	json_auto_t *fields = json_pack(
		"{ss sO* sO sb sb sb sb si sb sb}", "process", id, "input", json_object_get(arguments, "input"),
		"wait_sec", json_object_get(arguments, "wait_sec"), "end", ends, "follow", ends, "new", true, "text",
		true, "pause_ms", PAUSE_MS, "log", spec->log, "checkpoint", spec->checkpoint);
	g_autoptr(BoxScreen) screen = box_screen_new();
	g_autoptr(GString) text = g_string_new(NULL);
	struct reading reading = { .screen = screen, .text = text };
	struct box_request request = {
		.op = "steer", .fields = fields, .tenant = spec->tenant, .session = spec->session
	};
	struct box_relay relay = {
		.attached = true, .no_input = true, .output = on_output, .notice = ignore_notice, .user = &reading
	};
	json_auto_t *reply = box_relay_run(&request, &relay, error);
	json_t *result = reply ? describe(spec, reply, &reading) : NULL;

	excerpt_clear(&reading.excerpt);
	if (box_error_is(*error, BOX_SESSION_NOT_FOUND)) {
		g_clear_error(error);
		box_fail(error, BOX_PROCESS_NOT_FOUND, "start the command again with exec",
			 "there is no background process \"%.100s\": the sandbox is not running", id);
	}
	return result;
}

static bool check_argument(const json_t *arguments, const char *name, bool needed, GError **error)
{
	const char *action = box_json_string(arguments, "action");

	if (needed == (box_json_string(arguments, name) != NULL))
		return true;
	if (needed)
		return box_fail(error, BOX_MISSING_ARGUMENT, NULL, "the action %s needs the argument \"%s\"", action,
				name);
	return box_fail(error, BOX_BAD_ARGUMENT, "leave it out", "the action %s takes no \"%s\"", action, name);
}

json_t *call_steer_process(const struct box_spec *spec, const json_t *arguments, GError **error)
{
	const char *action = box_json_string(arguments, "action");
	bool lists = g_str_equal(action, "list");

	if (!check_argument(arguments, "process_id", !lists, error) ||
	    !check_argument(arguments, "input", g_str_equal(action, "write"), error))
		return NULL;
	return lists ? list_processes(spec, error) : steer(spec, arguments, g_str_equal(action, "kill"), error);
}
