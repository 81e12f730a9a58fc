/* The port: control connections, relays and the health routes. */
#include "box-langbot/transport/routes.h"

#include "box-langbot/actions/dispatch.h"
#include "box-langbot/actions/runtime.h"
#include "box-langbot/rpc/access.h"
#include "box-langbot/rpc/framing.h"
#include "box-langbot/sessions/session.h"
#include "box-langbot/transport/relay-route.h"
#include "common/base/json.h"

#include <string.h>

enum {
	MAX_CLIENTS = 64,
	OLD_CLIENT_PIECE = 512 * 1024, /* it accepts 1 MiB */
};

struct client {
	struct box_http *http;
	struct connection *connection;
	bool old; /* from before tenants: it sends no instance, and splits its messages */
	struct framing framing;
};

static GQueue clients;
static bool serves_control;

static void respond_json(struct box_http *http, int status, const json_t *value)
{
	g_autofree char *text = box_json_dump(value);

	box_http_respond(http, status, (const char *[]){ "Content-Type", "application/json", NULL }, text);
}

/* The client learns nothing; the operator needs the cause. A client that retries is reported once. */
static void refuse(struct box_http *http, const GError *why)
{
	static char *reported;

	if (g_strcmp0(reported, why->message) != 0) {
		const char *hint = box_error_hint(why);

		box_warn("refused a connection: %s%s%s", why->message, hint ? "; " : "", hint ? hint : "");
		g_free(reported);
		reported = g_strdup(why->message);
	}
	box_http_respond_text(http, 401, "Unauthorized");
}

static bool check_client(const struct box_http *http, GError **error)
{
	g_autofree char *token = box_http_header(http, "x-langbot-box-control-token");

	return access_admit(token, box_http_socket(http), error);
}

static bool require_websocket(struct box_http *http)
{
	if (box_http_wants_websocket(http))
		return true;
	box_http_respond_text(http, 400, "This route needs a WebSocket handshake\n");
	return false;
}

/* Control connections */

static void send_message(void *user, const char *text, size_t length)
{
	const struct client *client = user;

	while (length) {
		size_t size = client->old ? framing_piece(text, length, OLD_CLIENT_PIECE) : length;

		box_http_send(client->http, text, size);
		text += size;
		length -= size;
	}
}

static size_t backlog(void *user)
{
	return box_http_backlog(((struct client *)user)->http);
}

static void set_paused(void *user, bool paused)
{
	box_http_pause(((struct client *)user)->http, paused);
}

static void drop(void *user, const GError *why)
{
	box_warn("closed a connection: %s", why->message);
	box_http_end(((struct client *)user)->http, true);
}

static void on_whole_message(void *user, const char *bytes, size_t length)
{
	dispatch_message(((struct client *)user)->connection, bytes, length);
}

static void on_message(void *user, const char *bytes, size_t length)
{
	struct client *client = user;
	g_autoptr(GError) error = NULL;

	if (!client->old)
		on_whole_message(client, bytes, length);
	else if (!framing_feed_split(&client->framing, bytes, length, &error))
		connection_drop(client->connection, error);
}

static void on_drained(void *user)
{
	connection_drained(((struct client *)user)->connection);
}

static void on_closed(void *user)
{
	struct client *client = user;

	g_queue_remove(&clients, client);
	dispatch_close(client->connection);
	framing_clear(&client->framing);
	g_free(client);
}

/* Their sandboxes mount the folder in which the tenants' workspaces are about to appear. */
static void evict_old_clients(void)
{
	g_autoptr(GError) why = NULL;

	box_fail(&why, BOX_PERMISSION_DENIED, NULL, "it names no instance, and this server now has tenants");
	for (GList *each = clients.head; each; each = each->next)
		connection_drop(((struct client *)each->data)->connection, why);
	sessions_retire(NULL, 1);
}

static bool check_instance(const char *instance, GError **error)
{
	bool pinned = access_instance() != NULL;

	if (!instance)
		return !pinned ||
		       box_fail(error, BOX_PERMISSION_DENIED, "a LangBot older than 4.10.7 needs its own server",
				"it names no instance, and this server has tenants");
	if (!access_pin_instance(instance, error))
		return false;
	if (!pinned)
		evict_old_clients();
	return true;
}

static void open_control(struct box_http *http)
{
	static const struct transport transport = { send_message, backlog, set_paused, drop };
	static const struct box_http_handlers handlers = { on_message, on_drained, on_closed };
	g_autofree char *instance = box_http_header(http, "x-langbot-instance-id");
	g_autoptr(GError) error = NULL;

	if (!check_client(http, &error) || (box_http_wants_websocket(http) && !check_instance(instance, &error))) {
		refuse(http, error);
		return;
	}
	if (!require_websocket(http))
		return;
	if (clients.length >= MAX_CLIENTS) {
		box_http_respond_text(http, 503, "There are too many control connections\n");
		return;
	}
	struct client *client = g_new(struct client, 1);

	*client = (struct client){
		.http = http,
		.connection = connection_new(&transport, client, access_has_token()),
		.old = !instance,
		.framing = { .message = on_whole_message, .user = client },
	};
	g_queue_push_tail(&clients, client);
	box_http_accept(http, &handlers, client);
}

/* Relays */

/* /v1/sessions/SESSION/managed-process/[PROCESS/]ws */
static bool is_relay_path(char **parts)
{
	guint count = g_strv_length(parts);

	return (count == 6 || (count == 7 && *parts[5])) && !*parts[0] && g_str_equal(parts[1], "v1") &&
	       g_str_equal(parts[2], "sessions") && *parts[3] && g_str_equal(parts[4], "managed-process") &&
	       g_str_equal(parts[count - 1], "ws");
}

/* Moves *session past its tenant and generation. A client older than tenants has neither, and *tenant stays NULL. */
static bool identify_tenant(const struct box_http *http, const char **session, char **tenant, GError **error)
{
	g_autofree char *instance = box_http_header(http, "x-langbot-instance-id");
	g_autofree char *workspace = box_http_header(http, "x-langbot-workspace-id");
	g_autofree char *generation = box_http_header(http, "x-langbot-placement-generation");

	if (!instance)
		return access_allow_untenanted(error);
	if (g_strcmp0(instance, access_instance()) != 0)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "a relay is not of the trusted instance");
	*tenant = access_tenant(workspace);
	if (!*tenant || !fence_generation(*tenant))
		return box_fail(error, BOX_PERMISSION_DENIED, NULL,
				"a relay names no workspace that has made a request");
	g_autofree char *current = g_strdup_printf("%" JSON_INTEGER_FORMAT, fence_generation(*tenant));
	g_autofree char *prefix = g_strconcat(*tenant, "-g", current, "-", NULL);

	if (g_strcmp0(generation, current) != 0)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "a relay is not of its workspace's generation");
	if (!g_str_has_prefix(*session, prefix) || g_str_equal(*session, prefix))
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "a relay names a session outside its workspace");
	*session += strlen(prefix);
	return true;
}

static void open_relay(struct box_http *http, const char *session, const char *process)
{
	g_autofree char *tenant = NULL;
	g_autoptr(GError) error = NULL;

	if (!check_client(http, &error) || !identify_tenant(http, &session, &tenant, &error))
		refuse(http, error);
	else if (require_websocket(http))
		relay_route_open(http, tenant, session, process);
}

static void route(struct box_http *http)
{
	const char *path = box_http_path(http), *method = box_http_method(http);
	g_auto(GStrv) parts = g_strsplit(path, "/", 8);
	json_auto_t *report = NULL;

	if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD")) {
		box_http_respond(http, 405, (const char *[]){ "Allow", "GET, HEAD", NULL }, NULL);
	} else if (g_str_equal(path, "/healthz")) {
		report = runtime_health();
		respond_json(http, 200, report);
	} else if (g_str_equal(path, "/readyz")) {
		report = runtime_readiness();
		respond_json(http, box_json_bool(report, "ready") ? 200 : 503, report);
	} else if (serves_control && g_str_equal(path, "/rpc/ws")) {
		open_control(http);
	} else if (is_relay_path(parts) && g_utf8_validate(path, -1, NULL)) {
		open_relay(http, parts[3], parts[6] ? parts[5] : "default");
	} else {
		box_http_respond_text(http, 404, "Not Found\n");
	}
}

struct box_http_server *routes_listen(const char *host, int port, bool control, GError **error)
{
	serves_control = control;
	return box_http_listen(host, port, MAX_MESSAGE, route, error);
}
