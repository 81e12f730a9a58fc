#include "box-exec/keeper/request.h"
#include "box-exec/keeper/entry-point.h"

#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/client.h"
#include "box-exec/keeper/directories.h"
#include "box-exec/keeper/frame-queue.h"
#include "box-exec/keeper/lifecycle.h"
#include "box-exec/keeper/mounts.h"
#include "box-exec/keeper/network.h"
#include "box-exec/keeper/operations.h"
#include "box-exec/keeper/ports.h"
#include "box-exec/keeper/python.h"
#include "box-exec/keeper/secrets.h"
#include "box-exec/keeper/session.h"
#include "common/base/json.h"
#include "common/spec/host-path.h"
#include "common/spec/secrets.h"
#include "common/workspace/checkpoint.h"

struct request {
	struct client *client; /* NULL if it has gone while the request waited */
	const struct operation *operation;
	struct new_command command;
	GQueue mounts; /* the changes that are still to be made */
	bool begun, needs_checkpoint, needs_preparing;
	struct box_child *saving;
	GByteArray *frames;
};

static GQueue turns;

static void request_free(struct request *request)
{
	g_queue_remove(&turns, request);
	if (request->client)
		request->client->pending = NULL;
	g_clear_pointer(&request->saving, box_child_cancel);
	box_launch_clear(&request->command.launch);
	audit_entry_free(request->command.audit);
	g_queue_clear_full(&request->mounts, (GDestroyNotify)box_mount_free);
	g_clear_pointer(&request->frames, g_byte_array_unref);
	g_free(request);
}

static void refuse(struct request *request, const GError *error)
{
	/* Whatever the cause, the log is not to have a secret's value. */
	if (request->command.audit && request->client && request->needs_preparing &&
	    !secrets_check_launch(&request->command.launch, NULL)) {
		audit_entry_free(request->command.audit);
		request->command.audit =
			audit_entry_new(request->client->request, &(struct box_launch){ .script = "***" });
	}
	audit_refusal(request->command.audit, error);
	if (request->client)
		client_fail(request->client, error);
	request_free(request);
}

/* A server marks its requests, so that it never takes over a session of the same name that it did not start. */
static bool check_owner(const char *claimed, GError **error)
{
	static char *owner;

	if (!keeper.init)
		owner = g_strdup(claimed);
	return !claimed || g_strcmp0(claimed, owner) == 0 ||
	       box_fail(error, BOX_SESSION_CONFLICT, "end it with `box session stop`, or use another name",
			"the session \"%s\" was started by someone else", keeper.sandbox.spec->session);
}

/* A command that names only the session does not know its project, and gets the toolchains of the one before. */
static void adopt_toolchains(struct box_spec *spec, const struct box_spec *wanted)
{
	if (spec->project && !spec->no_toolchains && g_strcmp0(spec->workspace, wanted->workspace) == 0)
		json_object_update(spec->toolchains, wanted->toolchains);
	json_object_set(spec->toolchains, "program", json_object_get(wanted->toolchains, "program"));
}

static bool apply_spec(struct request *request, const json_t *json, GError **error)
{
	if (!keeper.init)
		return lifecycle_start(json, error);
	g_autoptr(BoxSpec) wanted = box_spec_from_json(json);

	session_touch();
	if (!directories_follow(wanted, false, error) || !box_host_path_add_twins(keeper.sandbox.spec, wanted, error) ||
	    !box_spec_check_agreement(keeper.sandbox.spec, wanted, error) ||
	    !secrets_check_unchanged(keeper.sandbox.spec, json_object_get(json, BOX_SECRET_VALUES), error) ||
	    !ports_publish(wanted->publish, request->client, error))
		return false;
	adopt_toolchains(keeper.sandbox.spec, wanted);
	mounts_plan(wanted, box_json_bool(json, "no_other_skills"), &request->mounts);
	return true;
}

/* Typing into a process can change files too. A session that box named is shared by callers with and without the flag.
 */
static bool wants_checkpoint(const json_t *json)
{
	const struct box_spec *session = keeper.sandbox.spec;
	bool acts = (request_has_launch(json) && !box_json_bool(json, "only_reads")) ||
		    box_json_string(json, "input") || box_json_bool(json, "caller_writes");

	return acts && session && session->workspace &&
	       ((session->checkpoint && !session->automatic) || box_json_bool(json, "checkpoint") ||
		box_json_bool(json_object_get(json, "spec"), "checkpoint"));
}

static bool begin(struct request *request, GError **error)
{
	const json_t *json = request->client->request, *spec = json_object_get(json, "spec");

	request->begun = true;
	box_link_send(request->client->link, BOX_FRAME_ACCEPTED, 0, NULL, 0);
	if (request->needs_preparing)
		request->command.audit = audit_entry_new(json, &request->command.launch);
	if (!request->operation || (!spec && !keeper.init))
		return box_fail(error, BOX_SESSION_CONFLICT, "stop it with `box session stop`",
				"the session was started by box " BOX_VERSION ", which does not know this request");
	if (!check_owner(box_json_string(json, "owner"), error) || (spec && !apply_spec(request, spec, error)))
		return false;
	request->needs_checkpoint = wants_checkpoint(json);
	return true;
}

static void on_answer(const GError *refusal);

/* Returns whether the backend's last call has left its outcome to on_answer. */
static bool await_backend(void)
{
	struct sandbox *sandbox = &keeper.sandbox;

	keeper.request_waits = sandbox->backend->await != NULL;
	if (keeper.request_waits)
		sandbox->backend->await(sandbox, on_answer);
	return keeper.request_waits;
}

static void on_saved(void *user, json_t *output, const GError *failure)
{
	struct request *request = user;
	g_autoptr(GError) error = NULL;

	request->saving = NULL;
	request->client->checkpoint = box_checkpoint_id(output, failure, &error);
	request->client->checkpoint_gaps = box_checkpoint_gaps(output);
	audit_note_checkpoint(request->command.audit, request->client->checkpoint);
	on_answer(error);
}

static bool save_checkpoint(struct request *request, GError **error)
{
	request->needs_checkpoint = false;
	request->saving = box_checkpoint_start(keeper.sandbox.spec, on_saved, request, error);
	keeper.request_waits = request->saving != NULL;
	return keeper.request_waits;
}

/* A first save can take long, and whoever interrupts it does not want the command to start after all. */
static void abandon_save(void)
{
	g_autoptr(GError) error = NULL;

	box_fail(&error, BOX_FAILED, NULL, "nothing was done: it was interrupted while its checkpoint was being saved");
	on_answer(error);
}

static bool commit_mount(struct request *request, GError **error)
{
	struct box_mount *change = g_queue_pop_head(&request->mounts);
	bool done = !change || mounts_commit(change, error);

	g_clear_pointer(&change, box_mount_free);
	return done;
}

static bool add_mount(struct request *request, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;

	return sandbox->backend->add_mount(sandbox, g_queue_peek_head(&request->mounts), error) &&
	       (await_backend() || commit_mount(request, error));
}

static bool prepare(struct request *request, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;
	struct box_launch *launch = &request->command.launch;
	const json_t *python_skills = json_object_get(request->client->request, "python_skills");

	if (!secrets_check_launch(launch, error) || !entry_point_resolve(sandbox, launch, error))
		return false;
	request->needs_preparing = false;
	launch->bash = box_json_bool(request->client->request, "bash");
	if (python_skills)
		python_prepare(launch, python_skills);
	g_autofree char *given = launch->workdir;

	launch->workdir = g_canonicalize_filename(given, sandbox->spec->workspace_target);
	network_prepare(launch);
	if (sandbox->backend->prepare && !sandbox->backend->prepare(sandbox, launch, error))
		return false;
	await_backend();
	return true;
}

static void pass_frame(void *client, const struct box_frame *frame, const char *payload)
{
	client_take_frame(client, frame, payload);
}

static bool finish(struct request *request, GError **error)
{
	if (!request->operation->serve(request->client, &request->command, error))
		return false;
	frame_queue_flush(g_steal_pointer(&request->frames), pass_frame, request->client);
	request_free(request);
	return true;
}

/* The request is freed after its last step. */
static bool take_step(struct request *request, GError **error)
{
	if (!request->client)
		return box_fail(error, BOX_SESSION_LOST, NULL, "the client has gone");
	if (!request->begun)
		return begin(request, error);
	if (request->mounts.length > 0)
		return add_mount(request, error);
	if (request->needs_checkpoint)
		return save_checkpoint(request, error);
	return request->needs_preparing ? prepare(request, error) : finish(request, error);
}

static void take_turns(void)
{
	while (turns.length > 0 && !keeper.request_waits && !keeper.lost && !keeper.end) {
		struct request *request = g_queue_peek_head(&turns);
		g_autoptr(GError) error = NULL;

		if (!take_step(request, &error))
			refuse(request, error);
	}
}

static void on_answer(const GError *refusal)
{
	struct request *request = g_queue_peek_head(&turns);
	g_autoptr(GError) error = NULL;

	keeper.request_waits = false;
	session_touch();
	if (refusal || !commit_mount(request, &error))
		refuse(request, refusal ? refusal : error);
	take_turns();
}

bool request_has_launch(const json_t *request)
{
	const struct operation *operation = operation_find(request);

	return operation && operation->has_launch;
}

void request_serve(struct client *client, struct box_launch *launch)
{
	struct request *request = client->pending = g_new(struct request, 1);
	g_autoptr(GError) error = NULL;

	*request = (struct request){ client, operation_find(client->request), .needs_preparing = launch != NULL,
				     .frames = g_byte_array_new() };
	if (launch) {
		request->command.launch = *launch;
		*launch = (struct box_launch){ 0 };
	}
	if (launch || json_object_get(client->request, "spec") || wants_checkpoint(client->request)) {
		g_queue_push_tail(&turns, request);
		take_turns();
	} else if (!begin(request, &error) || !finish(request, &error)) {
		refuse(request, error);
	}
}

bool request_hold_frame(struct request *request, const struct box_frame *frame, const char *payload)
{
	frame_queue_add(request->frames, frame, payload);
	if (request->saving && (frame->type == BOX_FRAME_END || frame->type == BOX_FRAME_SIGNAL))
		abandon_save();
	return frame->type != BOX_FRAME_REQUEST && frame->type != BOX_FRAME_SPAWN;
}

void request_cancel(struct client *client)
{
	struct request *request = client->pending;

	if (request && request->saving)
		abandon_save();
	else if (request && request->begun)
		request->client = NULL;
	else if (request)
		request_free(request);
}

void requests_refuse_begun(void)
{
	struct request *request = g_queue_peek_head(&turns);

	if (request && request->begun)
		refuse(request, keeper.end);
}
