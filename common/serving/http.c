/* libmicrohttpd speaks HTTP, and hands the socket of a WebSocket to websocket.c. */
#include "common/serving/http.h"

#include "common/base/acceptor.h"
#include "common/base/file.h"
#include "common/serving/address.h"
#include "common/serving/websocket.h"

#include <glib-unix.h>
#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum {
	MAX_CONNECTIONS = 256, /* more wait in the kernel's queue */
	SILENCE_SEC = 15,      /* in the middle of a request or an answer, or between two requests */
	STREAM_BLOCK = 16384,
	SHA1_BYTES = 20,
};

struct box_http_server {
	GSource source;
	struct MHD_Daemon *daemon;
	struct box_acceptor acceptor;
	void (*route)(struct box_http *http);
	size_t max_message;
	int port;
	bool loopback;
	GQueue requests;
};

struct box_http {
	struct box_http_server *server;
	struct MHD_Connection *connection;
	const char *method, *path;
	struct box_http_handlers handlers;
	void *user;

	GString *body; /* while it is being read */
	int status;
	struct MHD_Response *response; /* until the library has it */
	GString *stream;
	size_t streamed;
	guint hangup_watch; /* while the library has the connection suspended */
	bool ending, aborted;

	struct box_websocket *websocket;
	struct MHD_UpgradeResponseHandle *upgrade;
};

/* Without a thread of its own, the library only acts on a change when it is next run. */
static void run_soon(struct box_http_server *server)
{
	g_source_set_ready_time(&server->source, 0);
}

int box_http_socket(const struct box_http *http)
{
	return MHD_get_connection_info(http->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void resume(struct box_http *http)
{
	if (!http->hangup_watch)
		return;
	g_clear_handle_id(&http->hangup_watch, g_source_remove);
	MHD_resume_connection(http->connection);
	run_soon(http->server);
}

static gboolean on_hangup(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, gpointer http)
{
	box_http_end(http, true);
	return G_SOURCE_REMOVE;
}

/* The library does not watch a suspended connection, so it would not see the peer leave. */
static void suspend(struct box_http *http)
{
	if (http->hangup_watch)
		return;
	MHD_suspend_connection(http->connection);
	http->hangup_watch = g_unix_fd_add(box_http_socket(http), POLLRDHUP, on_hangup, http);
}

static void tell_message(void *user, const char *bytes, size_t length)
{
	const struct box_http *http = user;

	if (http->handlers.message)
		http->handlers.message(http->user, bytes, length);
}

static void tell_drained(void *user)
{
	const struct box_http *http = user;

	if (http->handlers.drained)
		http->handlers.drained(http->user);
}

/* Requests */

static const char *header(const struct box_http *http, const char *name)
{
	return MHD_lookup_connection_value(http->connection, MHD_HEADER_KIND, name);
}

static bool header_lists(const struct box_http *http, const char *name, const char *word)
{
	const char *value = header(http, name);
	g_auto(GStrv) words = g_strsplit(value ? value : "", ",", -1);

	for (char **each = words; *each; each++)
		if (g_ascii_strcasecmp(g_strstrip(*each), word) == 0)
			return true;
	return false;
}

const char *box_http_method(const struct box_http *http)
{
	return http->method;
}

const char *box_http_path(const struct box_http *http)
{
	return http->path;
}

char *box_http_header(const struct box_http *http, const char *name)
{
	const char *value = header(http, name);

	return value ? g_strstrip(g_strdup(value)) : NULL;
}

bool box_http_wants_websocket(const struct box_http *http)
{
	return g_str_equal(http->method, "GET") && header_lists(http, "upgrade", "websocket") &&
	       header_lists(http, "connection", "upgrade") && header_lists(http, "sec-websocket-version", "13") &&
	       header(http, "sec-websocket-key");
}

/*
 * A page whose own name has been pointed at this address counts as the same origin, and sends no Origin with a GET,
 * though it does with a WebSocket. So a name in Host vouches for nothing.
 */
static const char *browser_objection(const struct box_http *http)
{
	const char *origin = header(http, "origin"), *host = header(http, "host");
	g_autofree char *own_origin = g_strconcat("http://", host, NULL);
	bool direct = host && box_authority_needs_no_dns(host);

	if (origin && (!direct || g_ascii_strcasecmp(origin, own_origin) != 0))
		return "Forbidden: a web page may not use this server, and the request has an Origin header\n";
	if (host && !direct && http->server->loopback && !box_http_wants_websocket(http))
		return "Forbidden: the Host header must be localhost or an IP address\n";
	return NULL;
}

/* Answers */

static void set_response(struct box_http *http, int status, const char *const *headers, struct MHD_Response *response)
{
	if (!response)
		g_error("out of memory");
	for (; headers && *headers; headers += 2)
		MHD_add_response_header(response, headers[0], headers[1]);
	g_clear_pointer(&http->response, MHD_destroy_response);
	http->response = response;
	http->status = status;
	resume(http);
}

void box_http_respond(struct box_http *http, int status, const char *const *headers, const char *body)
{
	set_response(http, status, headers,
		     MHD_create_response_from_buffer(body ? strlen(body) : 0, (void *)body, MHD_RESPMEM_MUST_COPY));
}

void box_http_respond_text(struct box_http *http, int status, const char *text)
{
	box_http_respond(http, status, (const char *[]){ "Content-Type", "text/plain", NULL }, text);
}

static ssize_t read_stream(void *user, G_GNUC_UNUSED uint64_t position, char *bytes, size_t room)
{
	struct box_http *http = user;
	size_t length = MIN(room, box_http_backlog(http));

	if (http->aborted)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	if (length == 0 && http->ending)
		return MHD_CONTENT_READER_END_OF_STREAM;
	if (length == 0) {
		suspend(http);
		return 0;
	}
	memcpy(bytes, http->stream->str + http->streamed, length);
	http->streamed += length;
	if (http->streamed > http->stream->len / 2) {
		g_string_erase(http->stream, 0, (gssize)http->streamed);
		http->streamed = 0;
	}
	if (http->stream->len == 0)
		tell_drained(http);
	return (ssize_t)length;
}

void box_http_begin(struct box_http *http, int status, const char *const *headers)
{
	set_response(http, status, headers,
		     MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream, http, NULL));
}

void box_http_send(struct box_http *http, const char *bytes, size_t length)
{
	if (http->websocket) {
		box_websocket_send(http->websocket, bytes, length);
	} else if (!http->ending) {
		g_string_append_len(http->stream, bytes, (gssize)length);
		resume(http);
	}
}

size_t box_http_backlog(const struct box_http *http)
{
	return http->websocket ? box_websocket_backlog(http->websocket) : http->stream->len - http->streamed;
}

void box_http_pause(struct box_http *http, bool paused)
{
	if (http->websocket)
		box_websocket_pause(http->websocket, paused);
}

void box_http_end(struct box_http *http, bool now)
{
	if (http->websocket) {
		box_websocket_end(http->websocket, now);
		return;
	}
	http->ending = true;
	if (now || !http->status) {
		http->aborted = true;
		shutdown(box_http_socket(http), SHUT_RDWR);
	}
	resume(http);
}

/* WebSockets */

static void release_socket(void *user)
{
	struct box_http *http = user;

	if (http->upgrade)
		MHD_upgrade_action(g_steal_pointer(&http->upgrade), MHD_UPGRADE_ACTION_CLOSE);
	run_soon(http->server);
}

static void on_upgraded(void *user, G_GNUC_UNUSED struct MHD_Connection *connection, G_GNUC_UNUSED void *request,
			const char *early, size_t length, MHD_socket fd, struct MHD_UpgradeResponseHandle *upgrade)
{
	struct box_http *http = user;

	http->upgrade = upgrade;
	box_websocket_start(http->websocket, fd, early, length);
}

/* RFC 6455, section 4.2.2. */
static char *handshake_proof(const struct box_http *http)
{
	g_autofree char *key = box_http_header(http, "sec-websocket-key");
	g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);
	guint8 digest[SHA1_BYTES];
	gsize length = sizeof(digest);

	g_checksum_update(sha1, (const guchar *)key, -1);
	g_checksum_update(sha1, (const guchar *)"258EAFA5-E914-47DA-95CA-C5AB0DC85B11", -1);
	g_checksum_get_digest(sha1, digest, &length);
	return g_base64_encode(digest, length);
}

static void accept_websocket(struct box_http *http)
{
	static const struct box_http_handlers handlers = { tell_message, tell_drained, release_socket };
	g_autofree char *proof = handshake_proof(http);

	http->websocket = box_websocket_new(http->server->max_message, &handlers, http);
	set_response(http, MHD_HTTP_SWITCHING_PROTOCOLS,
		     (const char *[]){ "Upgrade", "websocket", "Sec-WebSocket-Accept", proof, NULL },
		     MHD_create_response_for_upgrade(on_upgraded, http));
	if (header_lists(http, "sec-websocket-protocol", "mcp"))
		MHD_add_response_header(http->response, "Sec-WebSocket-Protocol", "mcp");
}

/* A request's life */

static void refuse_body(struct box_http *http)
{
	g_autofree char *text = g_strdup_printf("The body is larger than %zu bytes\n", http->server->max_message);

	if (http->body)
		g_string_free(g_steal_pointer(&http->body), TRUE);
	box_http_respond_text(http, 413, text); /* the library's name for it depends on its version */
}

void box_http_accept(struct box_http *http, const struct box_http_handlers *handlers, void *user)
{
	const char *length = header(http, "content-length");

	if (handlers)
		http->handlers = *handlers;
	http->user = user;
	if (box_http_wants_websocket(http))
		accept_websocket(http);
	else if (length && g_ascii_strtoull(length, NULL, 10) > http->server->max_message)
		refuse_body(http);
	else
		http->body = g_string_new(NULL);
}

static enum MHD_Result queue_response(struct box_http *http)
{
	enum MHD_Result result = MHD_queue_response(http->connection, http->status, http->response);

	g_clear_pointer(&http->response, MHD_destroy_response);
	return result;
}

static enum MHD_Result start_request(struct box_http *http)
{
	const char *objection = browser_objection(http);

	http->stream = g_string_new(NULL);
	g_queue_push_tail(&http->server->requests, http);
	if (objection)
		box_http_respond_text(http, MHD_HTTP_FORBIDDEN, objection);
	else
		http->server->route(http);
	/* An answer at this point spares reading the body. */
	return http->response && !http->websocket && !http->body ? queue_response(http) : MHD_YES;
}

static void take_body(struct box_http *http, const char *bytes, size_t length)
{
	if (http->body && length > http->server->max_message - http->body->len)
		refuse_body(http);
	if (http->body)
		g_string_append_len(http->body, bytes, (gssize)length);
}

/* Called for the headers, for each part of the body, at its end, and again after being resumed. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
				  G_GNUC_UNUSED const char *version, const char *bytes, size_t *length, void **request)
{
	struct box_http *http = *request;

	if (!http) {
		*request = http = g_new(struct box_http, 1);
		*http = (struct box_http){ .server = server, .connection = connection, .method = method, .path = path };
		return start_request(http);
	}
	if (*length) {
		take_body(http, bytes, *length);
		*length = 0;
		return MHD_YES;
	}
	g_autoptr(GString) body = g_steal_pointer(&http->body);

	if (body && !http->aborted)
		tell_message(http, body->str, body->len);
	if (http->aborted)
		return MHD_NO;
	if (http->response)
		return queue_response(http);
	suspend(http);
	return MHD_YES;
}

static void on_completed(G_GNUC_UNUSED void *server, G_GNUC_UNUSED struct MHD_Connection *connection, void **request,
			 G_GNUC_UNUSED enum MHD_RequestTerminationCode why)
{
	struct box_http *http = g_steal_pointer(request);

	if (!http)
		return;
	if (http->handlers.closed)
		http->handlers.closed(http->user);
	g_queue_remove(&http->server->requests, http);
	g_clear_pointer(&http->websocket, box_websocket_free);
	g_clear_pointer(&http->response, MHD_destroy_response);
	if (http->body)
		g_string_free(http->body, TRUE);
	g_string_free(http->stream, TRUE);
	g_free(http);
}

/* The server */

static void run(struct box_http_server *server)
{
	MHD_UNSIGNED_LONG_LONG wait_ms = 0;

	g_source_set_ready_time(&server->source, -1);
	MHD_run(server->daemon);
	if (MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections < MAX_CONNECTIONS)
		box_acceptor_start(&server->acceptor);
	else
		box_acceptor_stop(&server->acceptor);
	if (g_source_get_ready_time(&server->source) < 0 && MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
		g_source_set_ready_time(&server->source,
					g_get_monotonic_time() + (gint64)wait_ms * G_TIME_SPAN_MILLISECOND);
}

/* The library could accept, but once short of descriptors it would not try again until a connection had closed. */
static void on_connection(int client, void *user)
{
	struct box_http_server *server = user;
	struct sockaddr_storage peer;
	socklen_t size = sizeof(peer);

	if (getpeername(client, (struct sockaddr *)&peer, &size) == 0)
		MHD_add_connection(server->daemon, client, (struct sockaddr *)&peer, size);
	else
		close(client);
	run(server);
}

static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback, G_GNUC_UNUSED gpointer data)
{
	run((struct box_http_server *)source);
	return G_SOURCE_CONTINUE;
}

struct box_http_server *box_http_listen(const char *host, int port, size_t max_message,
					void (*route)(struct box_http *http), GError **error)
{
	static GSourceFuncs source_functions = { .dispatch = dispatch };
	BOX_AUTO_FD int fd = box_listen_tcp(host, &port, error);

	if (fd < 0)
		return NULL;
	struct box_http_server *server = (struct box_http_server *)g_source_new(&source_functions, sizeof(*server));

	server->route = route;
	server->max_message = max_message;
	server->port = port;
	server->loopback = box_is_loopback(host);
	/* clang-format off */
	server->daemon = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET | MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME |
					  MHD_ALLOW_UPGRADE, 0, NULL, NULL, on_request, server,
					  MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_SEC,
					  MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
					  MHD_OPTION_END);
	/* clang-format on */
	if (!server->daemon) {
		box_fail_errno(error, "cannot start the HTTP server");
		g_source_unref(&server->source);
		return NULL;
	}
	g_source_add_unix_fd(&server->source, MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
			     G_IO_IN);
	g_source_attach(&server->source, NULL);
	server->acceptor = (struct box_acceptor){ .listener = g_steal_fd(&fd), .take = on_connection, .user = server };
	box_acceptor_start(&server->acceptor);
	return server;
}

int box_http_port(const struct box_http_server *server)
{
	return server->port;
}

void box_http_stop(struct box_http_server *server)
{
	box_acceptor_stop(&server->acceptor);
	close(server->acceptor.listener);
	/* The library cannot stop while a connection is suspended or upgraded. */
	for (GList *each = server->requests.head; each; each = each->next) {
		box_http_end(each->data, true);
		release_socket(each->data);
	}
	MHD_stop_daemon(server->daemon);
	g_source_destroy(&server->source);
	g_source_unref(&server->source);
}
