/* The client of a hosted server's supervisor; box-mcp/supervisor/protocol.h says what they exchange. */
#include "box-mcp/client/hosted.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/servers/narrow.h"
#include "box-mcp/servers/registry.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/protocol.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/job.h"
#include "common/client/keeper.h"
#include "common/options/flags.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/spec/frame.h"

#include <unistd.h>

enum {
	MOST_PAGES = 1000,
	SHOW_PATIENCE_MS = 5000,
	STOP_PATIENCE_MS = 30000,
	DIGEST_LENGTH = 16,
	MOST_KEPT_BYTES = 32 << 10, /* a connection that has carried more holds on to memory */
};

struct hosted_call {
	const struct box_flags *flags;
	const struct hosted_handlers *handlers;
	void *user;
	char *name, *socket_name;
	json_t *request;
	struct box_job *job;
	json_t *entry; /* the server's, as the job's supervisor has it */
	bool unheard;  /* a later request on the job, until it is accepted */

	json_t *items; /* of the pages so far; NULL unless it asks for a list */
	size_t pages, bytes;
	json_t *failed_params, *failure; /* of a tool's call, while the list says whether it needed a task */
};

/* Calls that have ended, at most one for each server. Each has only its names and its connection. */
static GQueue spares;

static const struct box_job_handlers job_handlers;

/* The first digest is the registry's, which sets tenants and data directories apart. */
static char *socket_name_of(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *registry = registry_path(tenant_flag, error);

	if (!registry)
		return NULL;
	g_autofree char *first = g_compute_checksum_for_string(G_CHECKSUM_SHA256, registry, -1);
	g_autofree char *second = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

	return g_strdup_printf("%.*s%.*s" SUPERVISOR_SOCKET_SUFFIX, DIGEST_LENGTH, first, DIGEST_LENGTH, second);
}

int hosted_connect(const struct box_flags *flags, const char *name)
{
	g_autofree char *socket_name = socket_name_of(name, flags->tenant, NULL);

	return socket_name ? box_keeper_connect(socket_name, NULL) : -1;
}

static int connect_or_start(void *user, GError **error)
{
	const struct hosted_call *call = user;
	int fd = box_keeper_connect(call->socket_name, NULL);

	if (fd >= 0)
		return fd;
	g_autofree char *tenant = NULL;

	if (!box_choose_tenant(call->flags->tenant, &tenant, error))
		return -1;
	const char *argv[] = { "box-mcp",    SUPERVISOR_FLAG,           call->name, call->socket_name,
			       tenant ?: "", call->flags->config ?: "", NULL };

	return box_connect_or_spawn(call->socket_name, argv, error);
}

static char *request_text(const struct hosted_call *call)
{
	json_auto_t *request = json_copy(call->request);

	if (call->job)
		json_object_del(request, "server");
	return rpc_dump(request);
}

static bool send_request(struct hosted_call *call, GError **error)
{
	json_object_set_new(call->request, "log", json_boolean(box_config_bool("log.enabled")));
	g_autofree char *text = request_text(call);
	struct box_request request = {
		.socket_name = call->socket_name,
		.text = text,
		.connect = json_object_get(call->request, "server") ? connect_or_start : NULL,
	};

	if (strlen(text) > RPC_MAX_MESSAGE)
		return box_fail(error, BOX_TOO_LARGE, "pass less at a time",
				"the request for the MCP server \"%s\" is over the limit of %d MiB", call->name,
				RPC_MAX_MESSAGE >> 20);
	call->bytes += call->items ? 0 : strlen(text);
	call->unheard = call->job != NULL;
	if (call->job)
		box_job_ask_again(call->job, text);
	else
		call->job = box_job_start(&request, &job_handlers, call, error);
	return call->job != NULL;
}

static void clear_request(struct hosted_call *call)
{
	json_decref(call->request);
	json_decref(call->items);
	json_decref(call->failed_params);
	json_decref(call->failure);
	*call = (struct hosted_call){
		.name = call->name, .socket_name = call->socket_name, .job = call->job, .entry = call->entry
	};
}

void hosted_cancel(struct hosted_call *call)
{
	g_clear_pointer(&call->job, box_job_free);
	clear_request(call);
	json_decref(call->entry);
	g_free(call->socket_name);
	g_free(call->name);
	g_free(call);
}

static struct hosted_call *find_spare(const char *name)
{
	for (const GList *item = spares.head; item; item = item->next)
		if (g_str_equal(((struct hosted_call *)item->data)->name, name))
			return item->data;
	return NULL;
}

static void finish(struct hosted_call *call, json_t *response, const GError *error)
{
	const struct hosted_handlers *handlers = call->handlers;
	void *user = call->user;

	if (handlers->stays && !error && call->bytes <= MOST_KEPT_BYTES && !find_spare(call->name)) {
		clear_request(call);
		g_queue_push_tail(&spares, call);
	} else {
		hosted_cancel(call);
	}
	handlers->finished(user, error ? NULL : response, error);
}

static bool strip_era(const struct hosted_call *call, json_t *result, GError **error)
{
	const char *type = box_json_string(result, "resultType");

	if (!json_is_object(result))
		return box_fail(error, BOX_SERVER_FAILED, NULL, "the MCP server \"%s\" sent a reply without a result",
				call->name);
	if (mcp_requires_input(result) && call->handlers->question)
		return true;
	if (type && !g_str_equal(type, "complete"))
		return box_fail(error, BOX_SERVER_FAILED, "call it from an MCP client, through `box mcp serve`",
				"the MCP server \"%s\" asks for input, which there is no client to give", call->name);
	json_object_del(result, "resultType");
	json_object_del(result, "ttlMs");
	json_object_del(result, "cacheScope");
	mcp_set_meta(result, MCP_META_SERVER_INFO, NULL);
	mcp_set_meta(result, MCP_META_PREFIX "related-task", NULL);
	return true;
}

/* Returns whether another page has been asked for. */
static bool turn_page(struct hosted_call *call, json_t *result, GError **error)
{
	const char *member = mcp_list_member(box_json_string(call->request, "method"));
	json_t *cursor = json_object_get(result, "nextCursor");

	json_array_extend(call->items, json_object_get(result, member));
	if (json_string_length(cursor) == 0) {
		json_object_del(result, "nextCursor");
		if (g_str_equal(member, "tools"))
			narrow_list(call->name, json_object_get(call->request, "server"), call->items);
		json_object_set(result, member, call->items);
		return false;
	}
	if (++call->pages >= MOST_PAGES || call->bytes > RPC_MAX_MESSAGE)
		return box_fail(error, BOX_TOO_LARGE, NULL,
				"the MCP server \"%s\" lists more than %d pages or %d MiB of %s", call->name,
				MOST_PAGES, RPC_MAX_MESSAGE >> 20, member);
	json_object_set(json_object_get(call->request, "params"), "cursor", cursor);
	return send_request(call, error);
}

/* Returns whether the result was a task, whose own result has now been asked for. */
static bool await_task(struct hosted_call *call, const json_t *result, GError **error)
{
	json_t *params = json_object_get(call->request, "params");
	json_t *id = json_object_get(json_object_get(result, "task"), "taskId");

	if (!id || !json_object_get(params, "task"))
		return false;
	json_object_update_new(call->request, json_pack("{ss s{sO sO*}}", "method", "tasks/result", "params", "taskId",
							id, "_meta", json_object_get(params, "_meta")));
	return send_request(call, error);
}

/* Only its list says that a tool needs a task. Returns whether that has been asked for, since this may be why. */
static bool doubt_failure(struct hosted_call *call, json_t *reply, GError **error)
{
	json_t *params = json_object_get(call->request, "params");

	if (g_strcmp0(box_json_string(call->request, "method"), "tools/call") != 0 || json_object_get(params, "task") ||
	    !(json_object_get(reply, "error") || box_json_bool(json_object_get(reply, "result"), "isError")))
		return false;
	call->failed_params = json_incref(params);
	call->failure = json_incref(reply);
	call->items = json_array();
	call->bytes = 0;
	json_object_update_new(call->request, json_pack("{ss s{}}", "method", "tools/list", "params"));
	return send_request(call, error);
}

/* A tool that needs a task has not run without one, so it is safe to call it again. */
static bool retry_as_task(struct hosted_call *call)
{
	json_t *tool;
	size_t i;

	json_array_foreach (call->items, i, tool) {
		if (!mcp_needs_task(tool) ||
		    !json_equal(json_object_get(tool, "name"), json_object_get(call->failed_params, "name")))
			continue;
		json_object_set_new(call->failed_params, "task", json_object());
		json_object_update_new(call->request, json_pack("{ss so}", "method", "tools/call", "params",
								g_steal_pointer(&call->failed_params)));
		g_clear_pointer(&call->items, json_decref);
		g_clear_pointer(&call->failure, json_decref);
		return send_request(call, NULL);
	}
	return false;
}

static void on_reply(void *user, guint32 channel, const char *payload, size_t length)
{
	struct hosted_call *call = user;
	g_autoptr(GError) fault = NULL;
	json_auto_t *reply = rpc_parse(payload, length, &fault);
	json_t *result = json_object_get(reply, "result");
	g_autoptr(GError) error = NULL;

	if (!call->handlers)
		return;
	call->bytes += length;
	if (channel == SUPERVISOR_OWN_REPLY) {
		if (!box_json_bool(reply, "ok"))
			box_error_from_json(reply, &error);
	} else if (box_error_is(fault, BOX_TOO_LARGE)) {
		box_fail(&error, BOX_TOO_LARGE, "ask for less at a time",
			 "the reply of the MCP server \"%s\" is too large: %s", call->name, fault->message);
	} else if (!reply) {
		box_fail(&error, BOX_SERVER_FAILED, NULL,
			 "the MCP server \"%s\" sent a reply that is not valid JSON-RPC", call->name);
	} else if (json_is_object(json_object_get(reply, "error"))) {
		json_object_del(reply, "result");
	} else if (strip_era(call, result, &error)) {
		json_object_del(reply, "error");
		json_object_set_new(reply, HOSTED_HAS_RESOURCES, json_boolean(channel & SUPERVISOR_HAS_RESOURCES));
		if (call->items ? turn_page(call, result, &error) : await_task(call, result, &error))
			return;
	}
	json_auto_t *failure = json_incref(call->failure);

	if (failure ? retry_as_task(call)
		    : !error && (channel & SUPERVISOR_HAS_TASKS) && doubt_failure(call, reply, &error))
		return;
	finish(call, failure ?: reply, failure ? NULL : error);
}

static void on_output(void *user, int stream, const char *payload, size_t length)
{
	const struct hosted_call *call = user;
	json_t *token = mcp_meta(json_object_get(call->request, "params"), "progressToken");
	json_auto_t *params = rpc_parse(payload, length, NULL);

	if (!call->handlers)
		return;
	if (stream == STDERR_FILENO && call->handlers->message)
		call->handlers->message(call->user, params);
	if (stream == STDOUT_FILENO && call->handlers->progress && token &&
	    json_object_set(params, "progressToken", token) == 0)
		call->handlers->progress(call->user, params);
}

static void on_question(void *user, const char *text, size_t length)
{
	const struct hosted_call *call = user;
	json_auto_t *request = rpc_parse(text, length, NULL);

	if (request && call->handlers && call->handlers->question)
		call->handlers->question(call->user, request);
}

void hosted_answer(struct hosted_call *call, json_t *response)
{
	g_autofree char *text = rpc_dump(response);

	json_decref(response);
	box_job_send_aside(call->job, text);
}

static void on_accepted(void *call)
{
	((struct hosted_call *)call)->unheard = false;
}

static void on_notice(void *user G_GNUC_UNUSED, const char *text)
{
	box_warn("%s", text);
}

static void on_no_reply(void *user, json_t *reply G_GNUC_UNUSED, const GError *error)
{
	struct hosted_call *call = user;
	g_autoptr(GError) gone = NULL;

	if (g_queue_remove(&spares, call)) {
		hosted_cancel(call);
		return;
	}
	/* The supervisor was on its way out. */
	if (call->unheard) {
		g_clear_pointer(&call->job, box_job_free);
		if (send_request(call, &gone))
			return;
	} else if (box_error_is(error, BOX_SESSION_LOST)) {
		box_fail(&gone, BOX_SERVER_FAILED, "the next call starts it again",
			 "the MCP server \"%s\" is gone: its supervisor was killed", call->name);
	}
	finish(call, NULL, gone ? gone : error);
}

static const struct box_job_handlers job_handlers = {
	.accepted = on_accepted,
	.output = on_output,
	.notice = on_notice,
	.aside = on_question,
	.finished = on_no_reply,
	.replied = on_reply,
};

/* Takes over the request. */
static struct hosted_call *open_call(const struct box_flags *flags, const char *name, const char *socket_name,
				     json_t *request, const struct hosted_handlers *handlers, void *user,
				     GError **error)
{
	struct hosted_call *call = handlers->stays ? find_spare(name) : NULL;

	if (call) {
		g_queue_remove(&spares, call);
	} else {
		call = g_new0(struct hosted_call, 1);
		call->name = g_strdup(name);
		call->socket_name = socket_name ? g_strdup(socket_name) : socket_name_of(name, flags->tenant, error);
	}
	if (!json_equal(call->entry, json_object_get(request, "server")))
		g_clear_pointer(&call->job, box_job_free);
	json_decref(call->entry);
	call->entry = json_incref(json_object_get(request, "server"));
	call->flags = flags;
	call->handlers = handlers;
	call->user = user;
	call->request = request;
	call->items = mcp_list_member(box_json_string(request, "method")) ? json_array() : NULL;
	if (handlers->stays)
		json_object_set_new(request, "stays", json_true());
	json_object_set_new(request, "protocol", json_integer(BOX_PROTOCOL));
	if (call->socket_name && send_request(call, error))
		return call;
	hosted_cancel(call);
	return NULL;
}

static json_t *find_startable(const char *name, const char *tenant_flag, GError **error)
{
	return box_config_require_enabled("hosting MCP servers", error) ? registry_find(name, tenant_flag, error)
									: NULL;
}

struct hosted_call *hosted_request(const struct box_flags *flags, const char *name, const char *method, json_t *params,
				   double timeout_sec, const struct hosted_handlers *handlers, void *user,
				   GError **error)
{
	json_t *server = find_startable(name, flags->tenant, error);

	if (!server || (g_str_equal(method, "tools/call") &&
			!narrow_check_call(name, server, box_json_string(params, "name"), error))) {
		json_decref(server);
		return NULL;
	}
	json_t *request =
		json_pack("{ss so so so so*}", "op", "call", "server", server, "method", box_json_text(method),
			  "params", json_is_object(params) ? json_copy(params) : json_object(), "timeout_sec",
			  timeout_sec > 0 ? json_real(timeout_sec) : NULL);

	return open_call(flags, name, NULL, request, handlers, user, error);
}

static json_t *await(struct hosted_call *call, struct box_answer *answer, guint patience_ms, GError **error)
{
	if (call && !box_answer_wait(answer, patience_ms)) {
		box_fail(error, BOX_TIMED_OUT, NULL, "the supervisor of the MCP server \"%s\" does not answer",
			 call->name);
		hosted_cancel(call);
	} else if (answer->error) {
		g_propagate_error(error, answer->error);
	}
	return answer->reply;
}

static json_t *ask_supervisor(const struct box_flags *flags, const char *name, const char *socket_name, json_t *request,
			      guint patience_ms, GError **error)
{
	static const struct hosted_handlers handlers = { .finished = box_answer_take };
	struct box_answer answer = { 0 };

	return await(open_call(flags, name, socket_name, request, &handlers, &answer, error), &answer, patience_ms,
		     error);
}

json_t *hosted_ask(const struct box_flags *flags, const char *name, const char *method, json_t *params,
		   double timeout_sec, void (*progress)(void *user, json_t *params), GError **error)
{
	const struct hosted_handlers handlers = { .progress = progress, .finished = box_answer_take };
	struct box_answer answer = { 0 };
	json_auto_t *response = await(
		hosted_request(flags, name, method, params, timeout_sec, &handlers, &answer, error), &answer, 0, error);
	const json_t *refusal = json_object_get(response, "error");
	const char *message = box_json_string(refusal, "message");

	if (refusal)
		box_fail(error, BOX_SERVER_FAILED, NULL,
			 "the MCP server \"%s\" refused %s: %s (%" JSON_INTEGER_FORMAT ")", name, method,
			 message ? message : "no reason given", box_json_int(refusal, "code"));
	return json_incref(json_object_get(response, "result"));
}

json_t *hosted_start(const struct box_flags *flags, const char *name, GError **error)
{
	json_t *server = find_startable(name, flags->tenant, error);

	return server ? ask_supervisor(flags, name, NULL, json_pack("{ss so}", "op", "start", "server", server), 0,
				       error)
		      : NULL;
}

static bool stop(const struct box_flags *flags, const char *name, const char *socket_name, GError **error)
{
	g_autoptr(GError) failure = NULL;

	json_decref(
		ask_supervisor(flags, name, socket_name, json_pack("{ss}", "op", "stop"), STOP_PATIENCE_MS, &failure));
	if (!failure || box_error_is(failure, BOX_SESSION_NOT_FOUND))
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

bool hosted_stop(const struct box_flags *flags, const char *name, GError **error)
{
	return stop(flags, name, NULL, error);
}

bool hosted_stop_all(const struct box_flags *flags, GError **error)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(error);
	g_autofree char *sibling = NULL;

	if (directory < 0 || (flags->tenant && !(sibling = socket_name_of("", flags->tenant, error))))
		return false;
	g_autoptr(GPtrArray) names = box_list_runtime_directory(directory, SUPERVISOR_SOCKET_SUFFIX);
	bool stopped = names || box_fail_errno(error, "cannot list the runtime directory");

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];

		if (!sibling || !strncmp(name, sibling, DIGEST_LENGTH))
			stopped = stop(flags, name, name, stopped ? error : NULL) && stopped;
	}
	return stopped;
}

const char *hosted_state(const struct box_flags *flags, const char *name)
{
	g_autoptr(GError) failure = NULL;
	json_auto_t *reply =
		ask_supervisor(flags, name, NULL, json_pack("{ss}", "op", "show"), SHOW_PATIENCE_MS, &failure);
	const char *state = box_json_string(reply, "state");

	if (state)
		return g_intern_string(state);
	return box_error_is(failure, BOX_TIMED_OUT) ? "failed" : "stopped";
}

char *hosted_read_log(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *socket_name = socket_name_of(name, tenant_flag, error);

	return socket_name ? log_read(socket_name, error) : NULL;
}

void hosted_remove_log(const char *name, const char *tenant_flag)
{
	g_autofree char *socket_name = socket_name_of(name, tenant_flag, NULL);

	if (socket_name)
		log_remove(socket_name);
}
