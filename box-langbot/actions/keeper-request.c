#include "box-langbot/actions/keeper-request.h"

#include "box-langbot/sessions/wait-queue.h"
#include "common/base/json.h"

/* By now another session may have the name. */
static struct session *find_session(const struct keeper_request *request)
{
	struct session *session = session_find_running(request->tenant, request->session_id);

	return session && g_str_equal(box_json_string(session->keeper, "sandbox_id"), request->sandbox_id) ? session
													   : NULL;
}

static struct session *leave_session(struct keeper_request *request)
{
	struct session *session = find_session(request);

	g_clear_pointer(&request->job, box_job_free);
	request->call->cancel = NULL;
	if (session && g_str_equal(request->kind->op, "run")) {
		session->commands--;
		session->last_used_at = g_get_real_time();
	}
	return session;
}

static void free_request(struct keeper_request *request)
{
	for (size_t i = 0; i < G_N_ELEMENTS(request->output); i++)
		box_capture_clear(&request->output[i]);
	g_free(request->tenant);
	g_free(request->session_id);
	g_free(request->sandbox_id);
	g_free(request);
}

static void cancel(void *state)
{
	leave_session(state);
	free_request(state);
}

static void on_output(void *user, int stream, const char *bytes, size_t length)
{
	box_capture_add(&((struct keeper_request *)user)->output[stream - 1], bytes, length);
}

static void on_finished(void *user, json_t *reply, const GError *error)
{
	struct keeper_request *request = user;
	struct session *session = leave_session(request);

	if (reply)
		request->kind->answer(request, session, reply);
	else if (!box_error_is(error, BOX_SESSION_NOT_FOUND))
		(request->kind->fail ?: call_fail)(request->call, error);
	else if (session)
		wait_queue_add(&session->waiting, request->call, request->kind->retry);
	else
		request->kind->retry(request->call);
	/* Its keeper cannot be reached, so the record is of no more use. */
	if (session && !reply && box_error_is(error, BOX_SESSION_NOT_FOUND))
		session_stop(session);
	free_request(request);
}

void keeper_request_start(const struct keeper_request_kind *kind, struct call *call, struct session *session,
			  json_t *fields, const struct box_launch *launch)
{
	static const struct box_job_handlers handlers = { .output = on_output, .finished = on_finished };
	struct keeper_request *request = g_new(struct keeper_request, 1);
	g_autoptr(GError) error = NULL;

	*request = (struct keeper_request){
		.call = call,
		.kind = kind,
		.tenant = g_strdup(session->tenant),
		.session_id = g_strdup(session->id),
		.sandbox_id = g_strdup(box_json_string(session->keeper, "sandbox_id")),
	};
	call->cancel = cancel;
	call->state = request;
	session->commands += g_str_equal(kind->op, "run");
	request->job = session_ask(session, kind->op, fields, launch, &handlers, request, &error);
	if (!request->job)
		on_finished(request, NULL, error);
	else if (launch)
		box_job_end_input(request->job);
}
