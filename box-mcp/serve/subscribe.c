#include "box-mcp/serve/subscribe.h"

#include "box-mcp/client/hosted.h"
#include "box-mcp/rpc/log-level.h"
#include "box-mcp/serve/changes.h"
#include "box-mcp/serve/listeners.h"
#include "box-mcp/serve/names.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/serve/watches.h"
#include "common/base/json.h"

enum {
	MOST_URIS = 1024, /* of one listener */
	LONGEST_URI = 4096,
};

/* A request, while its resources' servers are asked one by one and, in the newer era, for as long as it listens. */
struct subscription {
	struct request *request;
	json_t *uris;
	size_t next;
	struct hosted_call *call;
	struct listener *listener; /* in the newer era */
};

static void subscription_free(struct request *request)
{
	struct subscription *subscription = request->work;

	g_clear_pointer(&subscription->call, hosted_cancel);
	g_clear_pointer(&subscription->listener, listeners_remove);
	json_decref(subscription->uris);
	g_free(subscription);
	watches_update();
}

static void start_listening(struct listener *listener, struct peer *peer, unsigned lists)
{
	listener->peer = peer;
	listener->lists = lists;
	changes_watch();
	watches_start();
}

static void acknowledge(const struct subscription *subscription)
{
	struct request *request = subscription->request;
	const json_t *wanted = json_object_get(request->params, "notifications");
	json_t *granted = json_object(), *uris = json_array(), *unused;
	json_auto_t *params = json_pack("{s{sO} so}", "_meta", MCP_META_PREFIX "subscriptionId", request->id,
					"notifications", granted);
	const char *uri;

	json_object_foreach (subscription->listener->uris, uri, unused)
		json_array_append_new(uris, json_string(uri));
	if (json_array_size(uris) > 0)
		json_object_set(granted, "resourceSubscriptions", uris);
	json_decref(uris);
	start_listening(subscription->listener, request->peer, changes_grant(wanted, granted));
	peer_notify(request->peer, "notifications/subscriptions/acknowledged", params);
}

static struct listener *listener_of(const struct subscription *subscription)
{
	return subscription->listener ?: listeners_client(subscription->request->peer);
}

static const char *lack_of_room(const struct listener *listener, const char *uri)
{
	if (json_object_get(listener->uris, uri))
		return NULL;
	if (json_object_size(listener->uris) >= MOST_URIS)
		return "this client has as many subscriptions as it may";
	return listeners_have_room(listener) ? NULL : "box's clients together have as many subscriptions as they may";
}

/* `refusal` is why the next URI cannot be had, or NULL. Returns whether the request goes on. */
static bool settle(struct subscription *subscription, const char *refusal)
{
	struct request *request = subscription->request;
	const char *uri = json_string_value(json_array_get(subscription->uris, subscription->next++)) ?: "";
	struct listener *listener = listener_of(subscription);

	refusal = refusal ?: lack_of_room(listener, uri);
	if (!refusal)
		json_object_set_new(listener->uris, uri, json_true());
	if (request->modern) {
		if (refusal)
			box_warn("a subscription was refused: %s", refusal);
		return true;
	}
	json_t *response = refusal ? error_response(request->id, RPC_INVALID_PARAMS,
						    "cannot subscribe to \"%.200s\": %s", uri, refusal)
				   : rpc_result(request->id, json_object());

	subscription_free(request);
	request_respond(request, response);
	return false;
}

static void proceed(struct subscription *subscription);

static void on_answered(void *user, json_t *response, const GError *error)
{
	struct subscription *subscription = user;
	const json_t *failure = json_object_get(response, "error");
	const char *refusal = failure ? box_json_string(failure, "message") ?: "its server refused" : NULL;

	subscription->call = NULL;
	if (settle(subscription, error ? error->message : refusal))
		proceed(subscription);
}

static void on_message(void *user, json_t *params)
{
	const struct request *request = ((struct subscription *)user)->request;

	if (!request->modern)
		peer_notify(request->peer, "notifications/message", params);
}

/* This only has the server's word. It is the watch that keeps a subscription, also over a restart. */
static bool ask_server(struct subscription *subscription, const char *uri, GError **error)
{
	static const struct hosted_handlers handlers = { .message = on_message, .finished = on_answered };
	g_autofree char *server = NULL;
	const char *own = names_split_uri(uri, &server);

	if (!own || !*own || strlen(own) > LONGEST_URI)
		return box_fail(error, BOX_SERVER_FAILED, NULL, "it must be box://SERVER/URI, of at most %d bytes",
				LONGEST_URI);
	json_auto_t *servers = serve_registry(error), *params = json_pack("{ss}", "uri", own);

	if (!servers)
		return false;
	const char *reason = offer_withholds_rest(server, json_object_get(servers, server))
				     ?: lack_of_room(listener_of(subscription), uri);

	if (reason)
		return box_fail(error, BOX_SERVER_FAILED, NULL, "%s", reason);
	listeners_stamp(subscription->request, params);
	subscription->call = watches_request(server, "resources/subscribe", params, &handlers, subscription, error);
	return subscription->call != NULL;
}

static void proceed(struct subscription *subscription)
{
	while (subscription->next < json_array_size(subscription->uris)) {
		g_autoptr(GError) error = NULL;
		const char *uri = json_string_value(json_array_get(subscription->uris, subscription->next));

		if (ask_server(subscription, uri, &error) || !settle(subscription, error->message))
			return;
	}
	acknowledge(subscription);
}

/* Takes over the URIs. */
static void subscribe(struct request *request, json_t *uris, struct listener *listener)
{
	struct subscription subscription = { .request = request, .uris = uris, .listener = listener };

	request->work = g_memdup2(&subscription, sizeof(subscription));
	request->cancel = subscription_free;
	proceed(request->work);
}

void subscribe_listen(struct request *request)
{
	const json_t *wanted = json_object_get(request->params, "notifications");
	json_t *uris = json_object_get(wanted, "resourceSubscriptions");

	if (!json_is_object(wanted)) {
		request_fail(request, RPC_INVALID_PARAMS, "subscriptions/listen needs the object \"notifications\"");
	} else if ((uris && !json_is_null(uris) && !json_is_array(uris)) || json_array_size(uris) > MOST_URIS) {
		request_fail(request, RPC_INVALID_PARAMS, "resourceSubscriptions must be a list of at most %d URIs",
			     MOST_URIS);
	} else {
		request->endless = true;
		subscribe(request, json_incref(uris), listeners_add(request->id));
	}
}

/* The listener of a request that names a URI; or NULL, and the request has failed. */
static struct listener *check_request(struct request *request)
{
	struct listener *listener = listeners_client(request->peer);

	if (!box_json_string(request->params, "uri"))
		request_fail(request, RPC_INVALID_PARAMS, "%s needs a uri", json_string_value(request->method));
	else if (!listener)
		request_fail(request, RPC_INVALID_REQUEST,
			     "a subscription needs the Mcp-Session-Id that initialize gave");
	else
		return listener;
	return NULL;
}

void subscribe_resource(struct request *request)
{
	if (check_request(request))
		subscribe(request, json_pack("[O]", json_object_get(request->params, "uri")), NULL);
}

void unsubscribe_resource(struct request *request)
{
	const struct listener *listener = check_request(request);

	if (!listener)
		return;
	json_object_del(listener->uris, box_json_string(request->params, "uri"));
	watches_update();
	request_succeed(request, json_object());
}

void subscribe_log(struct request *request)
{
	int level = level_from_name(box_json_string(request->params, "level"));
	struct listener *listener = listeners_client(request->peer);

	if (level == LEVEL_NONE) {
		request_fail(request, RPC_INVALID_PARAMS,
			     "the level must be debug, info, notice, warning, error, critical, alert or emergency");
	} else if (!listener) {
		request_fail(request, RPC_INVALID_REQUEST, "a level needs the Mcp-Session-Id that initialize gave");
	} else {
		listener->log_level = level;
		watches_update();
		request_succeed(request, json_object());
	}
}

void subscribe_open_stream(struct peer *peer)
{
	start_listening(listeners_client(peer), peer, ALL_CHANGED);
}

void subscribe_close_stream(const struct peer *peer)
{
	if (listeners_lose_stream(peer))
		watches_update();
}
