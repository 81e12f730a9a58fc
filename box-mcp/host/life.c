/* Starting, stopping and restarting the server. */
#include "box-mcp/host/log.h"
#include "box-mcp/host/supervisor.h"
#include "box-mcp/mask.h"
#include "box-mcp/rpc.h"
#include "box-mcp/server.h"
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/client/job.h"
#include "common/client/session-record.h"

#include <signal.h>
#include <unistd.h>

enum {
	FIRST_BACK_OFF_MS = 250,
	LONGEST_BACK_OFF_MS = 30000,
	LONGEST_WAIT_MS = 2000, /* a call sits out this much of a back-off */
	MOST_UNASKED_RESTARTS = 5,
	HEALTHY_AFTER_SEC = 60,
	/* With nothing to supervise it ends, so that the next start has a fresh config and environment. */
	LINGER_MS = 3000,
	CANNOT_EXECUTE = 126,
	NOT_FOUND = 127,
};

static struct {
	struct box_spec *spec;
	struct box_job *job;
	gint64 memory_mb;
	char *hidden_paths; /* a likely cause of a failed start */
	guint timer;        /* the start's deadline, the back-off or the lingering */
	bool probing, known_legacy;
	char *verdict; /* why box is ending a start */
	gint64 running_since;
	guint failures;
	gint64 back_off_until; /* 0 outside a back-off */
	bool restart_due;
	GError *last_failure;
} life;

static void start(bool probe);

static void set_timer(guint delay_ms, GSourceFunc function)
{
	g_clear_handle_id(&life.timer, g_source_remove);
	life.timer = g_timeout_add(delay_ms, function, NULL);
}

GError *life_error(enum box_error code, const char *hint, const char *format, ...)
{
	g_autoptr(GString) message = g_string_new(NULL);
	g_autofree char *see_log = g_strdup_printf("`box mcp logs %s` shows its log", host.name);
	GError *error = NULL;
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(message, format, arguments);
	va_end(arguments);
	log_note("the server %s", message->str);
	log_append_tail(message);
	box_fail(&error, code, hint ? hint : see_log, "the MCP server \"%s\" %s", host.name, message->str);
	return error;
}

static gboolean on_unwanted(void *user G_GNUC_UNUSED)
{
	life.timer = 0;
	host.leaving = true;
	return G_SOURCE_REMOVE;
}

void life_begin(void)
{
	set_timer(LINGER_MS, on_unwanted);
}

static gboolean on_back_off_over(void *user G_GNUC_UNUSED)
{
	life.timer = 0;
	life.back_off_until = 0;
	if (life.restart_due)
		start(!life.known_legacy);
	else
		life_begin();
	return G_SOURCE_REMOVE;
}

/* Takes over the error. */
static void back_off(GError *error, bool restart)
{
	guint delay_ms = MIN(FIRST_BACK_OFF_MS << MIN(life.failures, 10), LONGEST_BACK_OFF_MS);

	host.state = SERVER_DOWN;
	life.failures++;
	life.restart_due = restart && life.failures <= MOST_UNASKED_RESTARTS;
	life.back_off_until = g_get_monotonic_time() + delay_ms * G_TIME_SPAN_MILLISECOND;
	g_clear_error(&life.last_failure);
	life.last_failure = error;
	log_note("backing off for %g s", delay_ms / 1000.0);
	set_timer(delay_ms, on_back_off_over);
	clients_fail_all(error);
}

static GError *explain_failure(const GError *failure, const char *what)
{
	g_autofree char *cause = mask_secrets(host.server, failure->message);
	json_auto_t *json = box_error_to_json(failure);
	g_autoptr(GError) worded = life_error(BOX_SERVER_FAILED, box_error_hint(failure), "%s: %s", what, cause);
	GError *error = NULL;

	/* The code stays the cause's. */
	json_object_set_new(json, "error", box_json_text(worded->message));
	box_error_from_json(json, &error);
	return error;
}

static GError *explain_exit(const json_t *result, bool was_running)
{
	const char *limit = box_json_string(result, "limit_hit"), *when = was_running ? "" : " while starting";
	int status = (int)box_json_int(result, "exit_code");

	if (g_strcmp0(limit, "memory") == 0)
		return life_error(BOX_SERVER_FAILED, "add it again with a higher --memory",
				  "was killed by its memory cap of %" G_GINT64_FORMAT " MiB%s", life.memory_mb, when);
	if (g_strcmp0(limit, "pids") == 0)
		return life_error(BOX_SERVER_FAILED, "add it again with a higher --pids",
				  "reached its limit of processes and exited with status %d%s", status, when);
	if (g_strcmp0(limit, "disk") == 0 && box_json_string(result, "disk_notice"))
		return life_error(BOX_SERVER_FAILED, NULL, "ended%s, as %s", when,
				  box_json_string(result, "disk_notice"));
	if (g_strcmp0(limit, "disk") == 0)
		return life_error(BOX_SERVER_FAILED, "add it again with a higher --disk",
				  "went over its disk cap and exited with status %d%s", status, when);
	if (life.verdict)
		return life_error(BOX_SERVER_FAILED, NULL, "%s", life.verdict);
	return life_error(BOX_SERVER_FAILED, was_running ? NULL : life.hidden_paths, "exited with status %d%s", status,
			  when);
}

static bool may_have_died_of_probe(const json_t *result)
{
	json_int_t status = box_json_int(result, "exit_code");

	return result && life.probing && !life.verdict && !box_json_string(result, "limit_hit") &&
	       status != CANNOT_EXECUTE && status != NOT_FOUND;
}

static void note_unenforced(const json_t *result)
{
	g_auto(GStrv) names = box_json_to_strv(json_object_get(result, "unenforced"));
	g_autofree char *list = g_strjoinv(", ", names);

	if (*list)
		log_note("the %s backend did not enforce: %s (see `box doctor`)", box_json_string(result, "backend"),
			 list);
}

static void on_finished(void *user G_GNUC_UNUSED, json_t *reply, const GError *failure)
{
	const json_t *result = json_object_get(reply, "result");

	input_connect(NULL);
	output_end();
	log_end_stderr();
	note_unenforced(result);
	handshake_cancel();
	g_clear_pointer(&life.job, box_job_free);
	if (host.leaving) {
		log_note("stopped");
		host.state = SERVER_DOWN;
		return;
	}
	bool was_running = host.state == SERVER_RUNNING;

	if (!was_running && may_have_died_of_probe(result)) {
		log_note("the server exited after server/discover; trying the older handshake alone");
		start(false);
		return;
	}
	if (!was_running)
		life.known_legacy = false;
	else if (g_get_monotonic_time() - life.running_since > HEALTHY_AFTER_SEC * G_TIME_SPAN_SECOND)
		life.failures = 0;
	/* A restart that nobody asked for must not bring back a session that was stopped. */
	back_off(failure ? explain_failure(failure, was_running ? "lost its sandbox" : "could not start")
			 : explain_exit(result, was_running),
		 was_running && !host.session);
}

static void on_output(void *user G_GNUC_UNUSED, int stream, const char *bytes, size_t length)
{
	(stream == STDOUT_FILENO ? output_add : log_stderr)(bytes, length);
}

static void on_notice(void *user G_GNUC_UNUSED, const char *text)
{
	if (*text)
		log_note("%s", text);
}

static void on_wants_input(void *user G_GNUC_UNUSED)
{
	input_resume();
	clients_advance();
}

void life_handshake_failed(const char *reason)
{
	handshake_cancel();
	g_clear_handle_id(&life.timer, g_source_remove);
	life.verdict = g_strdup(reason);
	host.state = SERVER_STOPPING;
	if (life.job)
		box_job_end(life.job, SIGKILL);
}

void life_handshake_done(const char *version)
{
	handshake_cancel();
	g_clear_handle_id(&life.timer, g_source_remove);
	g_free(host.version);
	host.version = g_strdup(version);
	host.state = SERVER_RUNNING;
	life.known_legacy = mcp_is_legacy_version(version);
	life.running_since = g_get_monotonic_time();
	log_note("running, with protocol %s", version);
	clients_advance();
}

static gboolean on_start_overdue(void *user G_GNUC_UNUSED)
{
	g_autofree char *reason = g_strdup_printf("did not start within %g s", server_start_timeout_sec(host.server));

	life.timer = 0;
	life_handshake_failed(reason);
	return G_SOURCE_REMOVE;
}

static bool launch_job(GError **error)
{
	static const struct box_job_handlers handlers = {
		.output = on_output,
		.notice = on_notice,
		.wants_input = on_wants_input,
		.finished = on_finished,
	};
	g_autoptr(BoxSpec) spec = NULL;
	g_auto(BoxLaunch) launch = { 0 };

	if (!server_prepare(host.name, host.server, &spec, &launch, error))
		return false;
	g_autofree char *hidden = server_hidden_paths(host.server, spec, &launch);

	g_free(life.hidden_paths);
	life.hidden_paths = hidden ? log_clean(hidden, strlen(hidden)) : NULL;
	life.memory_mb = spec->memory_mb;
	g_free(host.session);
	host.session = g_strdup(spec->session);
	life.job = box_job_start(&(struct box_request){ .op = "run", .spec = spec, .launch = &launch }, &handlers, NULL,
				 error);
	box_spec_free(life.spec);
	life.spec = g_steal_pointer(&spec);
	return life.job != NULL;
}

static void start(bool probe)
{
	g_autoptr(GError) failure = NULL;

	g_clear_pointer(&life.verdict, g_free);
	life.probing = probe;
	log_forget_tail();
	log_note("starting");
	if (!launch_job(&failure)) {
		back_off(explain_failure(failure, "could not start"), false);
		return;
	}
	host.state = SERVER_STARTING;
	input_connect(life.job);
	set_timer(milliseconds(server_start_timeout_sec(host.server)), on_start_overdue);
	handshake_begin(probe);
}

bool life_demand(GError **error)
{
	gint64 wait_ms = (life.back_off_until - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;

	if (host.state != SERVER_DOWN)
		return true;
	if (wait_ms > LONGEST_WAIT_MS) {
		g_autofree char *hint =
			g_strdup_printf("it is not started again for %d s, unless by `box mcp start %s`",
					(int)(wait_ms / 1000 + 1), host.name);

		return box_fail(error, BOX_SERVER_FAILED, hint, "%s", life.last_failure->message);
	}
	if (life.back_off_until)
		life.restart_due = true;
	else
		start(!life.known_legacy);
	return true;
}

/* A shared session has the rights of whoever started it, which its record holds. */
json_t *life_rights(void)
{
	json_auto_t *record = NULL;

	if (!host.session)
		return life.spec ? box_audit_rights(life.spec) : NULL;
	box_record_load(life.spec, &record, NULL);
	g_autoptr(BoxSpec) shared = record ? box_spec_from_json(record) : NULL;

	return shared ? box_audit_rights(shared) : NULL;
}

void life_note_success(void)
{
	life.failures = 0;
}

/* Signal 0 has the keeper wait for the end of input to take effect, then send TERM, then KILL. */
void life_stop(const char *reason)
{
	g_autoptr(GError) error = NULL;

	if (host.leaving)
		return;
	host.leaving = true;
	handshake_cancel();
	g_clear_handle_id(&life.timer, g_source_remove);
	box_fail(&error, BOX_SERVER_FAILED, NULL, "the MCP server \"%s\" was stopped %s", host.name, reason);
	clients_fail_all(error);
	if (!life.job)
		return;
	log_note("stopping %s", reason);
	host.state = SERVER_STOPPING;
	input_connect(NULL);
	box_job_end(life.job, 0);
	box_job_end_input(life.job);
}

void life_clear(void)
{
	g_clear_handle_id(&life.timer, g_source_remove);
	g_clear_pointer(&life.verdict, g_free);
	g_clear_pointer(&life.hidden_paths, g_free);
	g_clear_error(&life.last_failure);
	g_clear_pointer(&life.spec, box_spec_free);
}
