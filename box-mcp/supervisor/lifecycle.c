#include "box-mcp/supervisor/lifecycle.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/servers/mask.h"
#include "box-mcp/servers/server.h"
#include "box-mcp/supervisor/clients.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/output.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/base/json.h"
#include "common/client/job.h"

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
	struct box_job *job;
	gint64 memory_mb;
	char *hidden_paths; /* a likely cause of a failed start */
	guint timer;        /* the start's deadline, the back-off or the lingering */
	bool probing, known_legacy;
	char *verdict; /* why box is ending a start */
	gint64 running_since;
	gint64 back_off_until; /* 0 outside a back-off */
	bool restart_due;
	GError *last_failure;
} lifecycle;

static void start(bool probe);

static void set_timer(guint delay_ms, GSourceFunc function)
{
	g_clear_handle_id(&lifecycle.timer, g_source_remove);
	lifecycle.timer = g_timeout_add(delay_ms, function, NULL);
}

static gboolean on_unwanted(void *user G_GNUC_UNUSED)
{
	lifecycle.timer = 0;
	supervisor.leaving = true;
	return G_SOURCE_REMOVE;
}

void lifecycle_begin(void)
{
	set_timer(LINGER_MS, on_unwanted);
}

static gboolean on_back_off_over(void *user G_GNUC_UNUSED)
{
	lifecycle.timer = 0;
	lifecycle.back_off_until = 0;
	if (lifecycle.restart_due)
		start(!lifecycle.known_legacy);
	else
		lifecycle_begin();
	return G_SOURCE_REMOVE;
}

/* Takes over the error. */
static void back_off(GError *error, bool restart)
{
	guint delay_ms = MIN(FIRST_BACK_OFF_MS << MIN(supervisor.failures, 10), LONGEST_BACK_OFF_MS);

	supervisor.state = SERVER_DOWN;
	supervisor.failures++;
	lifecycle.restart_due = restart && supervisor.failures <= MOST_UNASKED_RESTARTS;
	lifecycle.back_off_until = g_get_monotonic_time() + delay_ms * G_TIME_SPAN_MILLISECOND;
	g_clear_error(&lifecycle.last_failure);
	lifecycle.last_failure = error;
	log_note("backing off for %g s", delay_ms / 1000.0);
	set_timer(delay_ms, on_back_off_over);
	clients_fail_all(error);
}

static GError *explain_failure(const GError *failure, const char *what)
{
	g_autofree char *cause = mask_secrets(supervisor.server, failure->message);
	json_auto_t *json = box_error_to_json(failure);
	g_autoptr(GError) worded = supervisor_error(BOX_SERVER_FAILED, box_error_hint(failure), "%s: %s", what, cause);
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
		return supervisor_error(BOX_SERVER_FAILED, "add it again with a higher --memory",
					"was killed by its memory cap of %" G_GINT64_FORMAT " MiB%s",
					lifecycle.memory_mb, when);
	if (g_strcmp0(limit, "pids") == 0)
		return supervisor_error(BOX_SERVER_FAILED, "add it again with a higher --pids",
					"reached its limit of processes and exited with status %d%s", status, when);
	if (g_strcmp0(limit, "disk") == 0 && box_json_string(result, "disk_notice"))
		return supervisor_error(BOX_SERVER_FAILED, NULL, "ended%s, as %s", when,
					box_json_string(result, "disk_notice"));
	if (g_strcmp0(limit, "disk") == 0)
		return supervisor_error(BOX_SERVER_FAILED, "add it again with a higher --disk",
					"went over its disk cap and exited with status %d%s", status, when);
	if (lifecycle.verdict)
		return supervisor_error(BOX_SERVER_FAILED, NULL, "%s", lifecycle.verdict);
	return supervisor_error(BOX_SERVER_FAILED,
				box_json_string(result, "refusal")
					?: was_running ? NULL
						       : lifecycle.hidden_paths,
				"exited with status %d%s", status, when);
}

static bool may_have_died_of_probe(const json_t *result)
{
	json_int_t status = box_json_int(result, "exit_code");

	return result && lifecycle.probing && !lifecycle.verdict && !box_json_string(result, "limit_hit") &&
	       status != CANNOT_EXECUTE && status != NOT_FOUND;
}

static void note_unenforced(const json_t *result)
{
	g_autofree char *list = box_json_join(json_object_get(result, "unenforced"), ", ");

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
	g_clear_pointer(&lifecycle.job, box_job_free);
	if (supervisor.leaving) {
		log_note("stopped");
		supervisor.state = SERVER_DOWN;
		return;
	}
	bool was_running = supervisor.state == SERVER_RUNNING;

	if (!was_running && may_have_died_of_probe(result)) {
		log_note("the server exited after server/discover; trying the older handshake alone");
		start(false);
		return;
	}
	if (!was_running)
		lifecycle.known_legacy = false;
	else if (g_get_monotonic_time() - lifecycle.running_since > HEALTHY_AFTER_SEC * G_TIME_SPAN_SECOND)
		supervisor.failures = 0;
	/* A restart that nobody asked for must not bring back a session that was stopped. */
	back_off(failure ? explain_failure(failure, was_running ? "lost its sandbox" : "could not start")
			 : explain_exit(result, was_running),
		 was_running && !supervisor.session);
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

static void abort_start(const char *reason)
{
	handshake_cancel();
	g_clear_handle_id(&lifecycle.timer, g_source_remove);
	lifecycle.verdict = g_strdup(reason);
	supervisor.state = SERVER_STOPPING;
	if (lifecycle.job)
		box_job_end(lifecycle.job, SIGKILL);
}

static void on_agreed(const char *version)
{
	handshake_cancel();
	g_clear_handle_id(&lifecycle.timer, g_source_remove);
	g_free(supervisor.version);
	supervisor.version = g_strdup(version);
	supervisor.state = SERVER_RUNNING;
	lifecycle.known_legacy = mcp_is_legacy_version(version);
	lifecycle.running_since = g_get_monotonic_time();
	log_note("running, with protocol %s", version);
	watchers_server_started();
	clients_advance();
}

static gboolean on_start_overdue(void *user G_GNUC_UNUSED)
{
	g_autofree char *reason =
		g_strdup_printf("did not start within %g s", server_start_timeout_sec(supervisor.server));

	lifecycle.timer = 0;
	abort_start(reason);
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

	if (!server_prepare(supervisor.name, supervisor.server, &spec, &launch, supervisor.tenant, error))
		return false;
	g_autofree char *hidden = server_hidden_paths(supervisor.server, spec, &launch);

	g_free(lifecycle.hidden_paths);
	lifecycle.hidden_paths = hidden ? log_clean(hidden, strlen(hidden)) : NULL;
	lifecycle.memory_mb = spec->memory_mb;
	g_free(supervisor.session);
	supervisor.session = g_strdup(spec->session);
	lifecycle.job = box_job_start(&(struct box_request){ .op = "run", .spec = spec, .launch = &launch }, &handlers,
				      NULL, error);
	box_spec_free(supervisor.spec);
	supervisor.spec = g_steal_pointer(&spec);
	return lifecycle.job != NULL;
}

static void start(bool probe)
{
	g_autoptr(GError) failure = NULL;

	g_clear_pointer(&lifecycle.verdict, g_free);
	lifecycle.probing = probe;
	log_forget_tail();
	log_note("starting");
	if (!launch_job(&failure)) {
		back_off(explain_failure(failure, "could not start"), false);
		return;
	}
	supervisor.state = SERVER_STARTING;
	input_connect(lifecycle.job);
	set_timer(milliseconds(server_start_timeout_sec(supervisor.server)), on_start_overdue);
	handshake_begin(probe, on_agreed, abort_start);
}

bool lifecycle_demand(GError **error)
{
	gint64 wait_ms = (lifecycle.back_off_until - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;

	if (supervisor.state != SERVER_DOWN)
		return true;
	if (wait_ms > LONGEST_WAIT_MS) {
		g_autofree char *hint =
			g_strdup_printf("it is not started again for %d s, unless by `box mcp start %s`",
					(int)(wait_ms / 1000 + 1), supervisor.name);

		return box_fail(error, BOX_SERVER_FAILED, hint, "%s", lifecycle.last_failure->message);
	}
	if (lifecycle.back_off_until)
		lifecycle.restart_due = true;
	else
		start(!lifecycle.known_legacy);
	return true;
}

/* Signal 0 has the keeper wait for the end of input to take effect, then send TERM, then KILL. */
void lifecycle_stop(const char *reason)
{
	g_autoptr(GError) error = NULL;

	if (supervisor.leaving)
		return;
	supervisor.leaving = true;
	handshake_cancel();
	g_clear_handle_id(&lifecycle.timer, g_source_remove);
	box_fail(&error, BOX_SERVER_FAILED, NULL, "the MCP server \"%s\" was stopped %s", supervisor.name, reason);
	clients_fail_all(error);
	if (!lifecycle.job)
		return;
	log_note("stopping %s", reason);
	supervisor.state = SERVER_STOPPING;
	input_connect(NULL);
	box_job_end(lifecycle.job, 0);
	box_job_end_input(lifecycle.job);
}

void lifecycle_clear(void)
{
	g_clear_handle_id(&lifecycle.timer, g_source_remove);
	g_clear_pointer(&lifecycle.verdict, g_free);
	g_clear_pointer(&lifecycle.hidden_paths, g_free);
	g_clear_error(&lifecycle.last_failure);
	g_clear_pointer(&supervisor.spec, box_spec_free);
}
