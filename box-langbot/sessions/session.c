#include "box-langbot/sessions/session.h"

#include "box-langbot/rpc/access.h"
#include "box-langbot/rpc/fields.h"
#include "box-langbot/sessions/admission.h"
#include "box-langbot/sessions/probe.h"
#include "box-langbot/sessions/readiness.h"
#include "box-langbot/sessions/refusal.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/wait-queue.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"

enum {
	RETRY_MS = 100
};

static GList *sessions;

const GList *sessions_all(void)
{
	return sessions;
}

bool session_is_running(const struct session *session)
{
	return session->keeper && !session->stopping;
}

guint sessions_count(const char *tenant)
{
	guint count = 0;

	for (const GList *link = sessions; link; link = link->next)
		count += session_is_running(link->data) &&
			 g_strcmp0(((struct session *)link->data)->tenant, tenant) == 0;
	return count;
}

static struct session *find(const char *tenant, const char *id)
{
	for (const GList *link = sessions; link; link = link->next) {
		struct session *session = link->data;

		if (g_str_equal(session->id, id) && g_strcmp0(session->tenant, tenant) == 0)
			return session;
	}
	return NULL;
}

struct session *session_find_running(const char *tenant, const char *id)
{
	struct session *session = find(tenant, id);

	return session && session_is_running(session) ? session : NULL;
}

/* A keeper refuses requests with this mark unless one of them started it. */
static json_t *mark_as_ours(json_t *fields)
{
	static char *mark;

	if (!mark)
		mark = g_uuid_string_random();
	if (!fields)
		fields = json_object();
	json_object_set_new(fields, "owner", json_string(mark));
	return fields;
}

struct box_job *session_ask(const struct session *session, const char *op, json_t *fields,
			    const struct box_launch *launch, const struct box_job_handlers *handlers, void *user,
			    GError **error)
{
	json_auto_t *marked = mark_as_ours(fields);
	struct box_request request = {
		.op = op, .fields = marked, .tenant = session->tenant, .session = session->id, .launch = launch
	};

	return box_job_start(&request, handlers, user, error);
}

/* The calls that wait for it fail with `error`, or without one try again. */
static void forget(struct session *session, const GError *error)
{
	sessions = g_list_remove(sessions, session);
	g_clear_pointer(&session->job, box_job_free);
	g_clear_handle_id(&session->retry, g_source_remove);
	if (session->ending)
		session->ending(session);
	wait_queue_release(&session->waiting, error);
	g_free(session->tenant);
	g_free(session->id);
	json_decref(session->fixed_fields);
	json_decref(session->keeper);
	g_free(session);
}

static void on_gone(void *user, json_t *reply G_GNUC_UNUSED, const GError *error G_GNUC_UNUSED)
{
	forget(user, NULL);
}

static gboolean on_retry(void *user);

/* Both "watch" and "stop" are answered when the session has ended. Returns false if it has been forgotten. */
static bool await_end(struct session *session, const GError *failure)
{
	static const struct box_job_handlers handlers = { .finished = on_gone };
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&session->job, box_job_free);
	g_clear_handle_id(&session->retry, g_source_remove);
	session->job =
		session_ask(session, session->stopping ? "stop" : "watch", NULL, NULL, &handlers, session, &error);
	/* This process is short of descriptors or memory. The sandbox runs on, so it must not pass for gone. */
	if (box_error_is(error, BOX_FAILED))
		session->retry = g_timeout_add(RETRY_MS, on_retry, session);
	if (session->job || session->retry)
		return true;
	forget(session, failure);
	return false;
}

static gboolean on_retry(void *user)
{
	struct session *session = user;

	session->retry = 0;
	await_end(session, NULL);
	return G_SOURCE_REMOVE;
}

void session_stop(struct session *session)
{
	if (session->stopping)
		return;
	session->stopping = true;
	if (session->ending)
		session->ending(session);
	if (session->keeper)
		await_end(session, NULL);
}

static void on_started(void *user, json_t *reply, const GError *error)
{
	struct session *session = user;
	g_autoptr(GError) lost = NULL;

	if (box_error_is(error, BOX_BACKEND_UNAVAILABLE))
		probe_doubt();
	if (error) {
		forget(session, session->stopping ? NULL : error);
		return;
	}
	session->keeper = json_incref(json_object_get(reply, "session"));
	session->last_used_at = g_get_real_time();
	/* Readiness was shown with another directory, and a moment ago. */
	if (settings_admission_is_on() && !readiness_check_sandbox(session->keeper, &lost)) {
		session->stopping = true;
		wait_queue_release(&session->waiting, lost);
	} else {
		box_fail(&lost, BOX_SESSION_LOST, "run `box doctor`", "the sandbox ended as soon as it had started");
	}
	if (session->stopping)
		await_end(session, NULL);
	else if (await_end(session, lost))
		wait_queue_release(&session->waiting, NULL);
}

static struct session *start(struct session_spec *wanted, json_int_t generation, GError **error)
{
	static const struct box_job_handlers handlers = { .finished = on_started };
	json_auto_t *fields = mark_as_ours(NULL);
	struct box_request request = { .op = "show", .fields = fields, .spec = wanted->spec };

	if (!box_config_require_enabled("running commands", error) || !session_spec_make_workspace(wanted, error))
		return NULL;
	g_autofree struct session *session = g_new0(struct session, 1);

	session->job = box_job_start(&request, &handlers, session, error);
	if (!session->job)
		return NULL;
	session->tenant = g_strdup(wanted->spec->tenant);
	session->id = g_strdup(wanted->spec->session);
	session->generation = generation;
	session->fixed_fields = json_incref(wanted->fixed_fields);
	sessions = g_list_append(sessions, session);
	return g_steal_pointer(&session);
}

static bool check_fixed_fields(const struct session *session, const struct session_spec *wanted, GError **error)
{
	const char *field;
	json_t *is;

	json_object_foreach (session->fixed_fields, field, is) {
		const json_t *asked = json_object_get(wanted->fixed_fields, field);

		if (json_equal(is, asked))
			continue;
		g_autofree char *is_text = box_json_dump(is), *asked_text = box_json_dump(asked);

		return box_fail(error, BOX_SESSION_CONFLICT, "delete the session first, or use another session_id",
				"the session \"%s\" is running with %s %s, not %s", session->id, field, is_text,
				asked_text);
	}
	return true;
}

static struct session *use_or_wait(struct session *session, const GError *error, struct call *call,
				   void (*retry)(struct call *call))
{
	if (!session || error)
		refuse_call(call, error);
	else if (session_is_running(session))
		return session;
	else
		wait_queue_add(&session->waiting, call, retry);
	return NULL;
}

struct session *session_require(struct call *call, void (*retry)(struct call *call))
{
	g_autoptr(GError) error = NULL;
	g_autofree char *id = NULL;
	struct session *session = NULL;

	if (!admission_admit(call, ADMISSION_SESSION, retry))
		return NULL;
	if (field_name(call->data, "session_id", &id, &error) && !(session = find(call->tenant, id)))
		box_fail(&error, BOX_SESSION_NOT_FOUND, NULL, "the session \"%.200s\" is not running", id);
	return use_or_wait(session, error, call, retry);
}

struct session *session_provide(struct call *call, struct session_spec *wanted, void (*retry)(struct call *call))
{
	g_autoptr(GError) error = NULL;
	struct session *session = NULL;

	if (!admission_admit(call, ADMISSION_SPEC, retry))
		return NULL;
	if (session_spec_read(wanted, call, &error) && !(session = find(call->tenant, wanted->spec->session)))
		session = start(wanted, call->generation, &error);
	if (session && session_is_running(session) && check_fixed_fields(session, wanted, &error))
		session->last_used_at = g_get_real_time();
	return use_or_wait(session, error, call, retry);
}

/* Stopping one resumes calls, which may change the list, so each search starts afresh. */
static void stop_matching(bool any_tenant, const char *tenant, json_int_t last_generation)
{
	for (const GList *link = sessions; link;) {
		struct session *session = link->data;

		link = link->next;
		if (session->stopping || session->generation > last_generation ||
		    (!any_tenant && g_strcmp0(session->tenant, tenant) != 0))
			continue;
		session_stop(session);
		link = sessions;
	}
}

void sessions_retire(const char *tenant, json_int_t generation)
{
	stop_matching(false, tenant, generation - 1);
}

void sessions_stop_of(const char *tenant)
{
	stop_matching(false, tenant, G_MAXINT64);
}

static bool is_superseded_by(const struct call *call, const void *what)
{
	const struct call *newer = what;

	return g_strcmp0(call->tenant, newer->tenant) == 0 && call->generation < newer->generation;
}

bool sessions_fence(const char *tenant, json_int_t generation, GError **error)
{
	json_int_t before = fence_generation(tenant);

	if (!fence_observe(tenant, generation, error))
		return false;
	if (before && generation > before) {
		calls_cancel(is_superseded_by, &(struct call){ .tenant = (char *)tenant, .generation = generation });
		sessions_retire(tenant, generation);
	}
	return true;
}

void sessions_stop_all(void)
{
	stop_matching(true, NULL, G_MAXINT64);
}

bool sessions_await_stopped(const char *tenant, struct call *call, void (*retry)(struct call *call))
{
	for (const GList *link = sessions; link; link = link->next) {
		struct session *session = link->data;

		if (session->stopping && (!tenant || g_strcmp0(session->tenant, tenant) == 0)) {
			wait_queue_add(&session->waiting, call, retry);
			return true;
		}
	}
	return false;
}

json_t *session_describe(const struct session *session)
{
	g_autofree char *last_used_at = box_timestamp(session->last_used_at);
	const json_t *keeper = session->keeper;
	json_t *description = json_pack(
		"{ss sO sO sO ss ss sO*}", "session_id", session->id, "backend_name",
		json_object_get(keeper, "backend"), "backend_session_id", json_object_get(keeper, "sandbox_id"),
		"created_at", json_object_get(keeper, "created_at"), "last_used_at", last_used_at, "status",
		session->commands ? "running" : "idle", "unenforced", json_object_get(keeper, "unenforced"));

	json_object_update(description, session->fixed_fields);
	return description;
}
