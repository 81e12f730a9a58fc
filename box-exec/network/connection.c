#include "box-exec/network/connection.h"

#include "box-exec/network/message.h"
#include "box-exec/network/route.h"
#include "box-exec/network/secrets.h"
#include "box-exec/network/tunnel.h"
#include "common/base/file.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

enum {
	HEAD_PATIENCE_MS = 10000,
	IDLE_MS = 300000,
	LINGER_MS = 1000,
	FIRST_WORD_MS = 100,
	HTTP_PORT = 80,
	FIRST_HTTP_WORD_MS = 3000,

	SOCKS_GRANTED = 0,
	SOCKS_FAILED = 1,
	SOCKS_NOT_ALLOWED = 2,
	SOCKS_UNREACHABLE = 4,
	SOCKS_NO_METHOD = 0xff,
};

/* A socket that does not block, and what has been read from it and not used yet. */
struct side {
	int fd;
	size_t length;
	char bytes[32 << 10];
};

struct connection {
	struct side client, server;
	struct message request;
	atomic_bool uploading;
	int first_word_ms; /* short, unless the client is sure to speak before the server */
};

static gint64 in_ms(int milliseconds)
{
	return g_get_monotonic_time() / 1000 + milliseconds;
}

static bool await(int fd, short event, gint64 deadline)
{
	gint64 left = deadline - in_ms(0);

	return left > 0 && poll(&(struct pollfd){ fd, event, 0 }, 1, (int)left) > 0;
}

static bool receive(struct side *side, gint64 deadline)
{
	while (await(side->fd, POLLIN, deadline)) {
		ssize_t got = recv(side->fd, side->bytes + side->length, sizeof(side->bytes) - side->length, 0);

		if (got > 0)
			side->length += got;
		if (got >= 0 || errno != EAGAIN)
			return got > 0;
	}
	return false;
}

static void consume(struct side *side, size_t used)
{
	side->length -= used;
	memmove(side->bytes, side->bytes + used, side->length);
}

static bool send_bytes(const struct side *side, const void *bytes, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t sent = send(side->fd, (const char *)bytes + done, length - done, 0);

		if (sent >= 0)
			done += sent;
		else if (errno != EAGAIN || !await(side->fd, POLLOUT, in_ms(IDLE_MS)))
			return false;
	}
	return true;
}

G_GNUC_PRINTF(2, 3) static bool send_text(const struct side *side, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return send_bytes(side, text, strlen(text));
}

static enum progress receive_head(struct side *side, struct message *message, gint64 deadline)
{
	enum progress progress;
	size_t used;

	do {
		progress = message_read_head(message, side->bytes, side->length, &used);
		consume(side, used);
	} while (progress == NEEDS_MORE && receive(side, deadline));
	return progress;
}

/* The cause is in the status line too, since that is all that most clients show of a failed CONNECT. */
static void answer(const struct connection *connection, int status, const char *cause)
{
	g_autofree char *body = g_strdup_printf("box: %s\n", cause);

	send_text(
		&connection->client,
		"HTTP/1.1 %d box: %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
		status, cause, strlen(body), connection->request.parser.method == HTTP_HEAD ? "" : body);
}

static void answer_failure(const struct connection *connection, const GError *error)
{
	answer(connection, box_error_is(error, BOX_PERMISSION_DENIED) ? 403 : 502, error->message);
}

static gint holders;

bool connections_hold_bytes(void)
{
	return g_atomic_int_get(&holders) > 0;
}

static void set_holding(bool *holding, bool now)
{
	g_atomic_int_add(&holders, now - *holding);
	*holding = now;
}

/* A tunnel may be idle for as long as it likes. A signal ends it, when its place is needed. */
static void carry(struct connection *connection, bool both_ways)
{
	struct side *client = &connection->client, *server = &connection->server;
	struct tunnel tunnel;
	struct pollfd fds[2];
	bool holding = false;
	bool going = tunnel_open(&tunnel, client->fd, server->fd) &&
		     send_bytes(client, server->bytes, server->length) &&
		     (!both_ways || send_bytes(server, client->bytes, client->length));

	tunnel.flows[0].ended = !both_ways;
	while (going) {
		tunnel_want(&tunnel, fds);
		going = poll(fds, 2, -1) > 0;
		set_holding(&holding, true);
		going = going && tunnel_serve(&tunnel, fds);
		set_holding(&holding, going && tunnel.flows[0].held);
	}
	tunnel_close(&tunnel);
}

/* `head` is what the client is taken to have sent before the bytes that wait. */
static void carry_with_secrets(const struct connection *connection, struct secret_route route, const char *head)
{
	const struct side *client = &connection->client;
	g_autoptr(GString) early = g_string_append_len(g_string_new(head), client->bytes, (gssize)client->length);

	secrets_carry(&route, client->fd, connection->server.fd, early);
}

static bool open_tunnel(struct side *server, const struct box_endpoint *endpoint, const struct upstream *upstream,
			const char *protocol, GError **error)
{
	struct box_endpoint target;

	server->fd = route_connect(endpoint, upstream, protocol, &target, error);
	if (server->fd < 0 || !upstream)
		return server->fd >= 0;
	g_autofree char *name = box_endpoint_text(&target), *asked = box_endpoint_text(endpoint);
	g_auto(Message) response;

	message_init(&response, HTTP_RESPONSE);
	if (!send_text(server, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", name, name, upstream->authorization) ||
	    receive_head(server, &response, in_ms(IDLE_MS)) != COMPLETE)
		return box_fail(error, BOX_FAILED, NULL, "the host's proxy gave no HTTP answer for %s", name);
	if (response.parser.status_code == 403 && route_pins_address(endpoint))
		return box_fail(
			error, BOX_FAILED, NULL,
			"the host's proxy answered 403 for %s; --network public --allow-host %s asks it by name", name,
			asked);
	return response.parser.status_code / 100 == 2 ||
	       box_fail(error, BOX_FAILED, NULL, "the host's proxy answered %d for %s", response.parser.status_code,
			name);
}

/* Tells the client, in its own protocol, that its tunnel is open or why not. Returns false if it has gone. */
typedef bool tunnel_answer(struct connection *connection, const GError *error);

/* Every tunnel passes here, however it was asked for. */
static void serve_tunnel(struct connection *connection, const struct box_endpoint *endpoint, const char *protocol,
			 tunnel_answer *tell)
{
	g_autoptr(GError) error = NULL;
	const struct upstream *upstream = upstream_for(endpoint, true);
	bool opened = open_tunnel(&connection->server, endpoint, upstream, protocol, &error);

	if (!tell(connection, error) || !opened)
		return;
	if (secrets_concern(endpoint))
		carry_with_secrets(connection, (struct secret_route){ endpoint, !upstream, NULL }, "");
	else
		carry(connection, true);
}

static bool answer_connect(struct connection *connection, const GError *error)
{
	if (error)
		answer_failure(connection, error);
	return !error && send_text(&connection->client, "HTTP/1.1 200 Connection established\r\n\r\n");
}

static bool answer_socks(struct connection *connection, const GError *error)
{
	guint8 reply[10] = { SOCKS_VERSION, SOCKS_GRANTED, 0, SOCKS_IPV4 };

	if (error)
		reply[1] = box_error_is(error, BOX_PERMISSION_DENIED) ? SOCKS_NOT_ALLOWED : SOCKS_UNREACHABLE;
	return send_bytes(&connection->client, reply, sizeof(reply));
}

/* The client takes itself to be connected already. Only HTTP has a way to say why not, and the rest get a reset. */
static bool answer_caught(struct connection *connection, const GError *error)
{
	struct side *client = &connection->client;

	if (!error)
		return true;
	if (receive(client, in_ms(connection->first_word_ms)) && memmem(client->bytes, client->length, " HTTP/1.", 8))
		answer_failure(connection, error);
	else
		tunnel_reset(client->fd);
	return false;
}

static bool upload(struct connection *connection)
{
	struct side *client = &connection->client;
	struct message *request = &connection->request;
	g_autoptr(GString) body = g_string_new(NULL);
	enum progress progress;
	size_t used;
	bool sent;

	do {
		progress = message_read_body(request, client->bytes, client->length, &used);
		message_frame(body, request->body, request->framing, request->ended);
		sent = send_bytes(&connection->server, body->str, body->len);
		g_string_truncate(body, 0);
		client->length = 0;
	} while (sent && progress == NEEDS_MORE && receive(client, in_ms(IDLE_MS)));
	connection->uploading = false;
	return progress == COMPLETE;
}

/*
 * In a thread of its own, because a server may answer before it has read the whole body. A client that has hung up
 * looks like one that has only stopped sending, so the server is shown the same, and an answer is still passed on.
 */
static void *follow_client(void *user)
{
	struct connection *connection = user;
	struct pollfd ends[] = { { connection->client.fd, POLLRDHUP, 0 }, { connection->server.fd, 0, 0 } };

	if (!connection->uploading || upload(connection))
		poll(ends, G_N_ELEMENTS(ends), -1);
	shutdown(connection->server.fd, SHUT_WR);
	return NULL;
}

/* Returns the status of the head that it has passed on, or 0. */
static unsigned pass_response_head(struct connection *connection)
{
	g_auto(Message) response;
	const llhttp_t *head = &response.parser;

	message_init(&response, HTTP_RESPONSE);
	for (bool busy = true; busy && connection->server.length == 0;) {
		busy = connection->uploading;
		if (await(connection->server.fd, POLLIN, in_ms(IDLE_MS)))
			break;
	}
	if (receive_head(&connection->server, &response, in_ms(HEAD_PATIENCE_MS)) != COMPLETE) {
		send_text(&connection->client, "HTTP/1.1 502 box: the server gave no HTTP answer\r\n"
					       "Content-Length: 0\r\nConnection: close\r\n\r\n");
		return 0;
	}
	g_autofree char *lines = message_header_lines(&response, NULL);
	bool sent = send_text(&connection->client, "HTTP/%d.%d %03d %s\r\n%s%s\r\n", head->http_major, head->http_minor,
			      head->status_code, response.target->str, lines,
			      head->status_code < 200 ? "" : "Connection: close\r\n");

	return sent ? head->status_code : 0;
}

static void pass_response(struct connection *connection)
{
	unsigned status;

	do
		status = pass_response_head(connection);
	while (status / 100 == 1);
	if (status)
		carry(connection, false);
}

/* Nothing that follows the request is passed on, so each one that reaches a server has been checked. */
static void serve_request(struct connection *connection)
{
	const struct message *request = &connection->request;
	const struct upstream *upstream = upstream_for(&request->endpoint, false);
	g_autoptr(GError) error = NULL;
	bool is_direct = !upstream;
	pthread_t follower;

	/* A proxy takes the Host header from the URL, so an address cannot stand there for the name. */
	if (upstream && route_pins_address(&request->endpoint))
		open_tunnel(&connection->server, &request->endpoint, g_steal_pointer(&upstream), "http", &error);
	else
		connection->server.fd = route_connect(&request->endpoint, upstream, "http", NULL, &error);
	if (error) {
		answer_failure(connection, error);
		return;
	}
	g_autofree char *lines = message_header_lines(request, NULL);
	g_autofree char *head =
		g_strdup_printf("%s %s%s%s HTTP/1.%d\r\nHost: %s\r\n%s%sConnection: close\r\n\r\n",
				llhttp_method_name(request->parser.method), upstream ? "http://" : "",
				upstream ? request->authority : "", request->path, request->parser.http_minor > 0,
				request->authority, lines, upstream ? upstream->authorization : "");

	if (secrets_concern(&request->endpoint)) {
		const char *for_proxy = upstream ? upstream->authorization : NULL;

		carry_with_secrets(connection, (struct secret_route){ &request->endpoint, is_direct, for_proxy }, head);
		return;
	}
	send_bytes(&connection->server, head, strlen(head));
	connection->uploading = !request->ended;
	if (pthread_create(&follower, NULL, follow_client, connection) != 0)
		return;
	pass_response(connection);
	shutdown(connection->server.fd, SHUT_RDWR);
	if (connection->uploading)
		shutdown(connection->client.fd, SHUT_RD);
	pthread_join(follower, NULL);
}

static void serve_http(struct connection *connection, gint64 deadline)
{
	enum progress progress = receive_head(&connection->client, &connection->request, deadline);

	if (progress == MALFORMED || (progress == COMPLETE && !message_locate(&connection->request, NULL))) {
		g_autofree char *cause = g_strconcat("malformed request: ", connection->request.fault, NULL);

		answer(connection, 400, cause);
	} else if (progress == COMPLETE && connection->request.parser.method == HTTP_CONNECT) {
		serve_tunnel(connection, &connection->request.endpoint, "connect", answer_connect);
	} else if (progress == COMPLETE) {
		serve_request(connection);
	}
}

static bool greet_socks(struct side *client, gint64 deadline)
{
	enum progress progress;
	bool agreed = false;
	size_t used = 0;

	do
		progress = socks_read_greeting((const guint8 *)client->bytes, client->length, &used, &agreed);
	while (progress == NEEDS_MORE && receive(client, deadline));
	consume(client, used);
	const guint8 reply[] = { SOCKS_VERSION, agreed ? SOCKS_NO_AUTHENTICATION : SOCKS_NO_METHOD };

	return progress == COMPLETE && send_bytes(client, reply, sizeof(reply)) && agreed;
}

static void serve_socks(struct connection *connection, gint64 deadline)
{
	struct side *client = &connection->client;
	static const guint8 failure[10] = { SOCKS_VERSION, SOCKS_FAILED, 0, SOCKS_IPV4 };
	struct box_endpoint endpoint;
	enum progress progress;
	size_t used;

	if (!greet_socks(client, deadline))
		return;
	do
		progress = socks_read_request((const guint8 *)client->bytes, client->length, &used, &endpoint);
	while (progress == NEEDS_MORE && receive(client, deadline));
	if (progress == COMPLETE) {
		consume(client, used);
		serve_tunnel(connection, &endpoint, "socks5", answer_socks);
	} else {
		send_bytes(client, failure, sizeof(failure));
	}
}

/* Closing a socket with bytes unread resets it, and the client could lose the answer. */
static void linger(struct side *client)
{
	gint64 deadline = in_ms(LINGER_MS);

	shutdown(client->fd, SHUT_WR);
	do
		client->length = 0;
	while (receive(client, deadline));
}

static void serve(int client, const struct box_endpoint *caught)
{
	g_autofree struct connection *connection = g_new0(struct connection, 1);
	gint64 deadline = in_ms(HEAD_PATIENCE_MS);

	connection->client.fd = client;
	connection->server.fd = -1;
	connection->first_word_ms = caught && caught->port == HTTP_PORT ? FIRST_HTTP_WORD_MS : FIRST_WORD_MS;
	message_init(&connection->request, HTTP_REQUEST);
	if (caught)
		serve_tunnel(connection, caught, "tcp", answer_caught);
	else if (receive(&connection->client, deadline))
		(connection->client.bytes[0] == SOCKS_VERSION ? serve_socks : serve_http)(connection, deadline);
	box_close_fd(&connection->server.fd);
	linger(&connection->client);
	message_clear(&connection->request);
}

void connection_serve(int client)
{
	serve(client, NULL);
}

void connection_serve_caught(int client, const struct box_endpoint *endpoint)
{
	serve(client, endpoint);
}
