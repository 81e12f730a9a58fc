/* Starting, showing and stopping managed processes. */
#include "box-langbot/actions/process-actions.h"

#include "box-langbot/actions/keeper-request.h"
#include "box-langbot/rpc/fields.h"
#include "box-langbot/sessions/process.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/wait-queue.h"

enum {
	LONGEST_ID = 4096
};

static char *read_id(const json_t *data, GError **error)
{
	g_autofree char *id = g_strdup("default");

	if (!field_name(data, "process_id", &id, error))
		return NULL;
	if (strlen(id) <= LONGEST_ID)
		return g_steal_pointer(&id);
	box_fail(error, BOX_BAD_ARGUMENT, NULL, "process_id is longer than %d bytes", LONGEST_ID);
	return NULL;
}

static void fail_not_found(struct call *call, const char *id)
{
	call_fail_as(call, "BoxManagedProcessNotFoundError", "the session has no managed process \"%s\"", id);
}

/* As session_require does. */
static struct process *require_process(struct call *call, void (*retry)(struct call *call))
{
	struct session *session = session_require(call, retry);
	g_autoptr(GError) error = NULL;

	if (!session)
		return NULL;
	g_autofree char *id = read_id(call->data, &error);
	struct process *process = process_find(session, id);

	if (error)
		call_fail(call, error);
	else if (!process)
		fail_not_found(call, id);
	else if (!process->relay)
		wait_queue_add(&process->waiting, call, retry);
	else
		return process;
	return NULL;
}

/* A process's own memory_mb is not read: the limits are the session's. */
static bool read_launch(const json_t *spec, struct box_launch *launch, GError **error)
{
	g_autofree char *command = NULL;
	g_auto(GStrv) arguments = NULL;

	launch->workdir = g_strdup(BOX_WORKSPACE);
	if (!field_name(spec, "command", &command, error) || !field_path(spec, "cwd", &launch->workdir, error) ||
	    !(arguments = field_strings(spec, "args", error)) || !(launch->env = field_environment(spec, error)))
		return false;
	g_autoptr(GStrvBuilder) argv = g_strv_builder_new();

	g_strv_builder_add(argv, command);
	g_strv_builder_addv(argv, (const char **)arguments);
	launch->argv = g_strv_builder_end(argv);
	return true;
}

/* It is first in the process's queue, so nothing has happened since the start. */
static void answer_started(struct call *call)
{
	struct session *session = session_require(call, answer_started);
	g_autofree char *id = session ? read_id(json_object_get(call->data, "spec"), NULL) : NULL;

	if (session)
		call_reply(call, json_incref(process_find(session, id)->description));
}

static void serve_start(struct call *call)
{
	if (settings_admission_is_on()) {
		call_fail_as(call, "BoxAdmissionError", "in admission mode no grant allows a managed process");
		return;
	}
	struct session *session = session_require(call, serve_start);
	g_auto(BoxLaunch) launch = { 0 };
	g_autoptr(GError) error = NULL;

	if (!session)
		return;
	const json_t *spec = json_object_get(call->data, "spec");
	g_autofree char *id = read_id(spec, &error);
	bool valid = id && read_launch(spec, &launch, &error);
	struct process *earlier = process_find(session, id);

	if (valid && earlier) {
		wait_queue_add(&earlier->waiting, call, serve_start);
		if (earlier->relay)
			process_stop(earlier);
		return;
	}
	struct process *process = valid ? process_start(session, id, &launch, &error) : NULL;

	if (process)
		wait_queue_add(&process->waiting, call, answer_started);
	else
		call_fail(call, error);
}

static void answer_get(struct keeper_request *request, struct session *session, json_t *reply)
{
	g_autofree char *id = read_id(request->call->data, NULL);
	json_auto_t *descriptions = session ? processes_describe(session, reply) : NULL;
	json_t *description = json_object_get(descriptions, id);

	if (description)
		call_reply(request->call, json_incref(description));
	else
		fail_not_found(request->call, id);
}

static void serve_get(struct call *call)
{
	static const struct keeper_request_kind kind = { "show", answer_get, .retry = serve_get };
	const struct process *process = require_process(call, serve_get);

	if (process)
		keeper_request_start(&kind, call, process->session, NULL, NULL);
}

static void answer_stopped(struct call *call)
{
	g_autofree char *id = read_id(call->data, NULL);

	call_reply(call, json_pack("{ss}", "stopped", id));
}

static void serve_stop(struct call *call)
{
	struct process *process = require_process(call, serve_stop);

	if (!process)
		return;
	wait_queue_add(&process->waiting, call, answer_stopped);
	process_stop(process);
}

const struct action process_actions[] = {
	{ "box_start_managed_process", serve_start, false },
	{ "box_get_managed_process", serve_get, false },
	{ "box_stop_managed_process", serve_stop, false },
	{ 0 },
};
