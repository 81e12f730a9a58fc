#include "box-mcp/serve/dialogue.h"

#include "box-mcp/serve/abilities.h"
#include "box-mcp/serve/watches.h"
#include "common/base/json.h"
#include "common/base/token.h"

#define STATE_PREFIX "box-call-"

enum {
	PATIENCE_SEC = 600, /* with a client, which may be waiting for a person */
	MOST_ROUNDS = 32,
};

struct dialogue {
	struct request *request; /* NULL while the call is held for a modern client to come back */
	const struct hosted_handlers *handlers;
	void *user;
	char *server, *state;
	json_t *method, *params, *checkpoint;
	struct hosted_call *call;
	/* By the id that the client is given. Each has the server's "id" if it was a request, and else its "key". */
	json_t *questions;
	guint rounds, patience, idle;
	json_t *response; /* this or the error, once the call has ended */
	GError *error;
};

static GQueue dialogues;

static bool call_server(struct dialogue *dialogue, GError **error);

static void withdraw(struct dialogue *dialogue, const char *id)
{
	json_auto_t *params = json_pack("{ss}", "requestId", id);

	if (dialogue->request && !dialogue->request->modern)
		peer_notify(dialogue->request->peer, "notifications/cancelled", params);
	json_object_del(dialogue->questions, id);
}

void dialogue_cancel(struct dialogue *dialogue)
{
	while (json_object_size(dialogue->questions) > 0)
		withdraw(dialogue, json_object_iter_key(json_object_iter(dialogue->questions)));
	g_queue_remove(&dialogues, dialogue);
	g_clear_pointer(&dialogue->call, hosted_cancel);
	g_clear_handle_id(&dialogue->patience, g_source_remove);
	g_clear_handle_id(&dialogue->idle, g_source_remove);
	g_clear_error(&dialogue->error);
	json_decref(dialogue->response);
	json_decref(dialogue->questions);
	json_decref(dialogue->checkpoint);
	json_decref(dialogue->params);
	json_decref(dialogue->method);
	g_free(dialogue->state);
	g_free(dialogue->server);
	g_free(dialogue);
}

static void finish(struct dialogue *dialogue)
{
	const struct hosted_handlers *handlers = dialogue->request ? dialogue->handlers : NULL;
	json_auto_t *response = g_steal_pointer(&dialogue->response);
	g_autoptr(GError) error = g_steal_pointer(&dialogue->error);
	void *user = dialogue->user;

	dialogue_cancel(dialogue);
	if (handlers)
		handlers->finished(user, response, error);
}

static void give_up(struct dialogue *dialogue, const char *cause)
{
	box_fail(&dialogue->error, BOX_SERVER_FAILED, NULL, "the MCP server \"%s\" asks for input, but %s",
		 dialogue->server, cause);
	finish(dialogue);
}

static gboolean on_patience_lost(void *user)
{
	struct dialogue *dialogue = user;

	dialogue->patience = 0;
	if (dialogue->request && json_object_size(dialogue->questions) > 0)
		give_up(dialogue, "the client has given none in time");
	else if (!dialogue->request)
		dialogue_cancel(dialogue);
	return G_SOURCE_REMOVE;
}

static void wait_for_client(struct dialogue *dialogue)
{
	g_clear_handle_id(&dialogue->patience, g_source_remove);
	dialogue->patience = g_timeout_add_seconds(PATIENCE_SEC, on_patience_lost, dialogue);
}

/* Ends a modern client's request with the open questions, while the server's call goes on. */
static void hold(struct dialogue *dialogue)
{
	json_t *asked = json_object(), *question;
	const char *id;

	json_object_foreach (dialogue->questions, id, question)
		json_object_set_new(asked, id,
				    json_pack("{sO sO}", "method", json_object_get(question, "method"), "params",
					      json_object_get(question, "params")));
	json_auto_t *response = json_pack("{s{ss so ss}}", "result", "resultType", MCP_INPUT_REQUIRED, "inputRequests",
					  asked, "requestState", dialogue->state);

	dialogue->request = NULL;
	wait_for_client(dialogue);
	dialogue->handlers->finished(dialogue->user, response, NULL);
}

static gboolean advance(void *user)
{
	struct dialogue *dialogue = user;

	g_clear_handle_id(&dialogue->idle, g_source_remove);
	if (dialogue->request && (dialogue->response || dialogue->error))
		finish(dialogue);
	else if (dialogue->request && dialogue->request->modern && json_object_size(dialogue->questions) > 0)
		hold(dialogue);
	return G_SOURCE_REMOVE;
}

/* `origin` is "id" or "key", and `name` the question's at the server. */
static void ask(struct dialogue *dialogue, const json_t *question, const char *origin, json_t *name)
{
	g_autofree char *token = box_token_new();
	json_t *given = json_object_get(question, "params");
	json_auto_t *id = json_string(token), *params = json_is_object(given) ? json_copy(given) : json_object();
	json_auto_t *message = rpc_request(id, box_json_string(question, "method"), json_incref(params));

	/* A legacy client wants an id for this, which a modern server does not give. */
	if (g_strcmp0(box_json_string(params, "mode"), "url") == 0)
		json_object_update_missing_new(params, json_pack("{sO}", "elicitationId", id));
	json_object_set_new(
		dialogue->questions, token,
		json_pack("{sO sO sO}", "method", json_object_get(question, "method"), "params", params, origin, name));
	if (dialogue->request && !dialogue->request->modern) {
		wait_for_client(dialogue);
		dialogue->request->peer->notify(dialogue->request->peer, message);
	}
}

static unsigned abilities_of(const struct dialogue *dialogue)
{
	return abilities_read(mcp_meta(dialogue->params, MCP_META_CAPABILITIES));
}

static void on_question(void *user, json_t *question)
{
	struct dialogue *dialogue = user;
	json_t *id = json_object_get(question, "id"), *open;
	const char *key;

	if (abilities_cover(abilities_of(dialogue), question)) {
		ask(dialogue, question, "id", id);
		advance(dialogue);
	} else if (json_object_get(question, "method")) {
		hosted_answer(dialogue->call, rpc_error(id, RPC_METHOD_NOT_FOUND,
							"the client has not declared that it can answer this", NULL));
	} else {
		json_object_foreach (dialogue->questions, key, open)
			if (json_equal(json_object_get(open, "id"), id)) {
				withdraw(dialogue, key);
				break;
			}
	}
}

static void retry_if_answered(struct dialogue *dialogue)
{
	if (json_object_size(dialogue->questions) == 0 && !call_server(dialogue, &dialogue->error))
		finish(dialogue);
}

/* Does for a legacy client what a modern one does with such a result. */
static void begin_round(struct dialogue *dialogue, const json_t *result)
{
	json_t *questions = json_object_get(result, "inputRequests"), *question;
	const char *key;

	if (++dialogue->rounds > MOST_ROUNDS) {
		give_up(dialogue, "is never satisfied");
		return;
	}
	json_object_foreach (questions, key, question)
		if (!abilities_cover(abilities_of(dialogue), question)) {
			give_up(dialogue, "the client has not declared that it can give it");
			return;
		}
	json_object_del(dialogue->params, "requestState");
	json_object_update_new(dialogue->params, json_pack("{s{} sO*}", "inputResponses", "requestState",
							   json_object_get(result, "requestState")));
	json_object_foreach (questions, key, question) {
		json_auto_t *name = json_string(key);

		ask(dialogue, question, "key", name);
	}
	retry_if_answered(dialogue);
}

static void on_finished(void *user, json_t *response, const GError *error)
{
	struct dialogue *dialogue = user;
	const json_t *result = json_object_get(response, "result");

	dialogue->call = NULL;
	if (mcp_requires_input(result) && dialogue->request && !dialogue->request->modern) {
		begin_round(dialogue, result);
		return;
	}
	dialogue->response = json_incref(response);
	dialogue->error = error ? g_error_copy(error) : NULL;
	advance(dialogue);
}

static void on_progress(void *user, json_t *params)
{
	const struct dialogue *dialogue = user;
	json_t *token = dialogue->request ? mcp_meta(dialogue->request->params, "progressToken") : NULL;

	if (token && json_object_set(params, "progressToken", token) == 0)
		dialogue->handlers->progress(dialogue->user, params);
}

static void on_message(void *user, json_t *params)
{
	const struct dialogue *dialogue = user;

	if (dialogue->request)
		dialogue->handlers->message(dialogue->user, params);
}

static bool call_server(struct dialogue *dialogue, GError **error)
{
	static const struct hosted_handlers handlers = {
		.progress = on_progress,
		.message = on_message,
		.question = on_question,
		.finished = on_finished,
		.stays = true,
	};

	dialogue->call = watches_request(dialogue->server, json_string_value(dialogue->method), dialogue->params,
					 &handlers, dialogue, error);
	return dialogue->call != NULL;
}

/* `outcome` is "result" or "error". */
static void answer_request(struct dialogue *dialogue, const char *id, const char *outcome, json_t *value)
{
	json_t *question = json_object_get(dialogue->questions, id);

	if (question && dialogue->call)
		hosted_answer(dialogue->call, json_pack("{ss sO sO}", "jsonrpc", "2.0", "id",
							json_object_get(question, "id"), outcome, value));
	json_object_del(dialogue->questions, id);
}

static void take_response(struct dialogue *dialogue, const char *id, const json_t *response)
{
	const char *key = box_json_string(json_object_get(dialogue->questions, id), "key");
	json_t *result = json_object_get(response, "result"), *refusal = json_object_get(response, "error");

	if (!key) {
		answer_request(dialogue, id, result ? "result" : "error", result ? result : refusal);
	} else if (result) {
		json_object_set(json_object_get(dialogue->params, "inputResponses"), key, result);
		json_object_del(dialogue->questions, id);
		retry_if_answered(dialogue);
	} else {
		/* The modern era has no way to tell the server of a refusal. */
		g_autofree char *cause = g_strconcat(
			"the client refused: ", box_json_string(refusal, "message") ?: "no reason given", NULL);

		json_object_del(dialogue->questions, id);
		give_up(dialogue, cause);
	}
}

void dialogue_take_response(const struct peer *sender, const json_t *response)
{
	const char *id = box_json_string(response, "id");

	for (const GList *item = dialogues.head; item && id; item = item->next) {
		struct dialogue *dialogue = item->data;

		if (json_object_get(dialogue->questions, id) && dialogue->request && !dialogue->request->modern &&
		    g_strcmp0(dialogue->request->peer->session, sender->session) == 0) {
			take_response(dialogue, id, response);
			return;
		}
	}
}

bool dialogue_resumes(const struct request *request)
{
	return request->modern &&
	       g_str_has_prefix(box_json_string(request->params, "requestState") ?: "", STATE_PREFIX);
}

static const json_t *subject_of(const json_t *params)
{
	return json_object_get(params, "name") ?: json_object_get(params, "uri");
}

static struct dialogue *find_held(const struct request *request, const char *server, const json_t *params)
{
	for (const GList *item = dialogues.head; item; item = item->next) {
		struct dialogue *held = item->data;

		if (!held->request && box_token_equal(held->state, box_json_string(request->params, "requestState")) &&
		    g_str_equal(held->server, server) && json_equal(held->method, request->method) &&
		    json_equal(subject_of(held->params), subject_of(params)))
			return held;
	}
	return NULL;
}

/* What is left unanswered is asked again. */
static void resume(struct dialogue *dialogue)
{
	struct request *request = dialogue->request;
	const char *id;
	json_t *answer;

	request->checkpoint = json_incref(dialogue->checkpoint);
	json_object_foreach (json_object_get(request->params, "inputResponses"), id, answer)
		if (json_is_object(answer))
			answer_request(dialogue, id, "result", answer);
	dialogue->idle = g_idle_add_full(G_PRIORITY_DEFAULT, advance, dialogue, NULL);
}

/* Tells the server what the client can answer, and its supervisor which calls are one client's. */
static void introduce_client(const struct request *request, json_t *params)
{
	static char *process;
	const char *const may_ask[] = { "tools/call", "prompts/get", "resources/read", NULL };
	unsigned abilities = request->modern ? abilities_read(mcp_meta(request->params, MCP_META_CAPABILITIES))
					     : request->peer->abilities;

	if (request->modern)
		json_object_update_new(params,
				       json_pack("{sO* sO*}", "inputResponses",
						 json_object_get(request->params, "inputResponses"), "requestState",
						 json_object_get(request->params, "requestState")));
	if (!abilities || (request->modern && !g_strv_contains(may_ask, json_string_value(request->method))))
		return;
	process = process ? process : box_token_new();
	g_autofree char *caller = g_strconcat(process, request->peer->session, NULL);

	mcp_set_meta(params, MCP_META_CAPABILITIES, abilities_write(abilities));
	mcp_set_meta(params, MCP_META_CALLER, box_json_text(caller));
}

static struct dialogue *dialogue_new(const struct request *request, const char *server, json_t *params)
{
	struct dialogue *dialogue = g_new(struct dialogue, 1);
	g_autofree char *token = box_token_new();

	*dialogue = (struct dialogue){ .server = g_strdup(server),
				       .state = g_strconcat(STATE_PREFIX, token, NULL),
				       .method = json_incref(request->method),
				       .params = json_copy(params),
				       .checkpoint = json_incref(request->checkpoint),
				       .questions = json_object() };
	introduce_client(request, dialogue->params);
	g_queue_push_tail(&dialogues, dialogue);
	return dialogue;
}

struct dialogue *dialogue_start(struct request *request, const char *server, json_t *params,
				const struct hosted_handlers *handlers, void *user, GError **error)
{
	struct dialogue *held = dialogue_resumes(request) ? find_held(request, server, params) : NULL;
	struct dialogue *dialogue = held ? held : dialogue_new(request, server, params);

	dialogue->request = request;
	dialogue->handlers = handlers;
	dialogue->user = user;
	if (dialogue_resumes(request)) {
		if (!held)
			dialogue->response =
				error_response(NULL, RPC_INVALID_PARAMS,
					       "no call waits under this requestState: make the request afresh");
		resume(dialogue);
	} else if (!call_server(dialogue, error)) {
		g_clear_pointer(&dialogue, dialogue_cancel);
	}
	return dialogue;
}
