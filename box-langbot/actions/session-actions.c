/* Running commands, and creating, showing and deleting sessions. */
#include "box-langbot/actions/session-actions.h"

#include "box-langbot/actions/keeper-request.h"
#include "box-langbot/actions/skills.h"
#include "box-langbot/rpc/fields.h"
#include "box-langbot/sessions/admission.h"
#include "box-langbot/sessions/process.h"
#include "box-langbot/sessions/wait-queue.h"
#include "common/base/json.h"

/* As text without outer white space. It may hold NULs. */
static GString *stream_text(const struct box_capture *capture)
{
	json_auto_t *report = json_object();

	box_capture_report(capture, "text", report);
	const char *start = box_json_string(report, "text");
	const char *end = start + json_string_length(json_object_get(report, "text"));

	while (start < end && g_ascii_isspace(*start))
		start++;
	while (start < end && g_ascii_isspace(end[-1]))
		end--;
	GString *text = g_string_new_len(start, end - start);

	/* By these words, at the very end, LangBot tells a file that was too large to return from a broken answer. */
	if (capture->total > BOX_CAPTURE_LIMIT)
		g_string_append_printf(text,
				       "\n... [raw output clipped at %d bytes, %" G_GUINT64_FORMAT " bytes discarded]",
				       BOX_CAPTURE_LIMIT, capture->total - BOX_CAPTURE_LIMIT);
	return text;
}

/* LangBot passes only the two streams on to the model. */
static void explain_end(GString *errors, const struct call *call, const json_t *result)
{
	const char *limit = box_json_string(result, "limit_hit");
	gint64 timeout_sec = SESSION_USUAL_TIMEOUT_SEC;

	field_whole(call->data, "timeout_sec", 1, G_MAXINT, &timeout_sec, NULL);
	if (errors->len == 0 && g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		g_string_printf(errors, "Command timed out after %" G_GINT64_FORMAT " seconds.", timeout_sec);
	if (limit)
		g_string_append_printf(errors, "%s[box: the sandbox reached its %s limit]", errors->len ? "\n" : "",
				       limit);
	if (box_json_string(result, "refusal"))
		g_string_append_printf(errors, "%s[box: %s]", errors->len ? "\n" : "",
				       box_json_string(result, "refusal"));
}

static void send_held_answer(struct call *call)
{
	call_reply(call, json_incref(json_object_get(call->data, "held_answer")));
}

static void answer_saved(struct keeper_request *request, struct session *session G_GNUC_UNUSED, json_t *reply)
{
	if (box_json_string(reply, "warning"))
		box_warn("%s", box_json_string(reply, "warning"));
	send_held_answer(request->call);
}

/* The command has run, so LangBot gets its result all the same. */
static void answer_unsaved(struct call *call, const GError *error)
{
	box_warn("the save after a command failed: %s", error->message);
	send_held_answer(call);
}

/* LangBot writes and edits files without telling box, and may do so as soon as it has the answer, which thus waits. */
static void save_and_answer(struct call *call, struct session *session, json_t *answer)
{
	static const struct keeper_request_kind kind = { "show", answer_saved, send_held_answer, answer_unsaved };

	json_object_set_new(call->data, "held_answer", answer);
	keeper_request_start(&kind, call, session, json_pack("{sb}", "caller_writes", true), NULL);
}

static void answer_exec(struct keeper_request *request, struct session *session, json_t *reply)
{
	static const char *const copied[] = { "session_id", "status",     "exit_code",    "duration_ms",
					      "limit_hit",  "unenforced", "refused_hosts" };
	g_autoptr(GString) output = stream_text(&request->output[0]), errors = stream_text(&request->output[1]);
	const json_t *result = json_object_get(reply, "result");
	json_t *answer = json_object();

	explain_end(errors, request->call, result);
	for (size_t i = 0; i < G_N_ELEMENTS(copied); i++)
		json_object_set(answer, copied[i], json_object_get(result, copied[i]));
	json_object_set(answer, "checkpoint", json_object_get(reply, "checkpoint"));
	json_object_set(answer, "backend_name", json_object_get(result, "backend"));
	json_object_set_new(answer, "stdout", json_stringn_nocheck(output->str, output->len));
	json_object_set_new(answer, "stderr", json_stringn_nocheck(errors->str, errors->len));
	if (session && json_object_get(reply, "checkpoint"))
		save_and_answer(request->call, session, answer);
	else
		call_reply(request->call, answer);
}

static struct session *provide(struct call *call, struct session_spec *wanted, void (*retry)(struct call *call))
{
	return skills_await_named(call, retry) ? NULL : session_provide(call, wanted, retry);
}

static void serve_exec(struct call *call)
{
	static const struct keeper_request_kind kind = { "run", answer_exec, .retry = serve_exec };
	g_autoptr(GError) error = NULL;
	g_autofree char *command = NULL;
	g_auto(SessionSpec) wanted = { 0 };

	if (!field_name(call->data, "cmd", &command, &error)) {
		call_fail(call, error);
		return;
	}
	struct session *session = provide(call, &wanted, serve_exec);

	if (!session)
		return;
	json_t *fields = session_spec_mount_fields(&wanted);

	json_object_set_new(fields, "timeout_sec", json_integer(wanted.timeout_sec));
	json_object_set_new(fields, "bash", json_true());
	keeper_request_start(&kind, call, session, fields, &wanted.launch);
}

static void answer_session(struct keeper_request *request, struct session *session, json_t *reply)
{
	if (!session) {
		call_fail_as(request->call, "BoxSessionNotFoundError", "the session has just been deleted");
		return;
	}
	json_t *description = session_describe(session);
	json_auto_t *processes = processes_describe(session, reply);

	if (json_object_size(processes) > 0)
		json_object_set(description, "managed_processes", processes);
	if (json_object_get(processes, "default"))
		json_object_set(description, "managed_process", json_object_get(processes, "default"));
	call_reply(request->call, description);
}

static void serve_create(struct call *call)
{
	static const struct keeper_request_kind kind = { "show", answer_session, .retry = serve_create };
	g_auto(SessionSpec) wanted = { 0 };
	struct session *session = provide(call, &wanted, serve_create);

	if (session)
		keeper_request_start(&kind, call, session, session_spec_mount_fields(&wanted), NULL);
}

static void serve_get(struct call *call)
{
	static const struct keeper_request_kind kind = { "show", answer_session, .retry = serve_get };
	struct session *session = session_require(call, serve_get);

	if (session)
		keeper_request_start(&kind, call, session, NULL, NULL);
}

static void serve_list(struct call *call)
{
	if (!admission_admit(call, ADMISSION_GRANT, serve_list))
		return;
	json_t *list = json_array();

	for (const GList *link = sessions_all(); link; link = link->next) {
		const struct session *session = link->data;

		if (session_is_running(session) && g_strcmp0(session->tenant, call->tenant) == 0)
			json_array_append_new(list, session_describe(session));
	}
	call_reply(call, json_pack("{so}", "sessions", list));
}

static void answer_deleted(struct call *call)
{
	call_reply(call, json_pack("{sO}", "deleted", json_object_get(call->data, "session_id")));
}

static void serve_delete(struct call *call)
{
	struct session *session = session_require(call, serve_delete);

	if (!session)
		return;
	wait_queue_add(&session->waiting, call, answer_deleted);
	session_stop(session);
}

const struct action session_actions[] = {
	{ "box_exec", serve_exec, false },
	{ "box_create_session", serve_create, false },
	{ "box_get_session", serve_get, false },
	{ "box_get_sessions", serve_list, false },
	{ "box_delete_session", serve_delete, false },
	{ 0 },
};
