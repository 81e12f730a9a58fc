#include "box-exec/backends/docker/engine.h"

#include "box-exec/backends/docker/endpoint.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/json.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
	OLDEST_MINOR = 40, /* Docker 19.03 */
	NEWEST_MINOR = 51,
	PING_PATIENCE_SEC = 5,
	USUAL_PATIENCE_SEC = 50,
	LONGEST_ANSWER = 16 << 20,
	LONGEST_HEAD = 16 << 10,
};

#define START_HINT "start Docker or Podman's service, or set DOCKER_HOST to where it listens"

static struct {
	struct endpoint endpoint;
	const char *socket; /* within its address; NULL for TCP */
	char *url;
	char version[16]; /* "/v1.41" */
	bool is_podman;
} engine;

const char *engine_address(void)
{
	return engine.endpoint.address;
}

bool engine_is_podman(void)
{
	return engine.is_podman;
}

void engine_forget(void)
{
	endpoint_clear(&engine.endpoint);
	g_free(engine.url);
	box_fetch_disconnect();
}

static bool read_address(GError **error)
{
	if (!endpoint_find(&engine.endpoint, error))
		return false;
	const char *address = engine.endpoint.address;

	if (g_str_has_prefix(address, "unix://")) {
		engine.socket = address + strlen("unix://");
		engine.url = g_strdup("http://localhost");
		return true;
	}
	if (!g_str_has_prefix(address, "tcp://"))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE,
				"set DOCKER_HOST to unix:///PATH or tcp://HOST:PORT, for an engine that sees this "
				"machine's files",
				"cannot use the engine at %s, which %s names", address, engine.endpoint.origin);
	const char *start = address + strlen("tcp://");
	g_autofree char *host = g_strndup(start, strcspn(start, "/"));
	const char *colon = strrchr(host, ':');
	bool tls = engine.endpoint.certificates != NULL;
	const char *usual_port = tls ? ":2376" : ":2375";

	engine.url =
		g_strconcat(tls ? "https://" : "http://", host, colon && !strchr(colon, ']') ? "" : usual_port, NULL);
	return true;
}

static bool set_certificate(CURL *curl, CURLoption option, const char *name, bool required)
{
	g_autofree char *path = g_build_filename(engine.endpoint.certificates, name, NULL);

	return (required || access(path, F_OK) == 0) && curl_easy_setopt(curl, option, path) == CURLE_OK;
}

static void set_tls(CURL *curl)
{
	box_fetch_trust_system(curl);
	if (engine.endpoint.trust == TRUST_ANYONE) {
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
	} else if (set_certificate(curl, CURLOPT_CAINFO, "ca.pem", engine.endpoint.trust == TRUST_OWN_CA)) {
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	set_certificate(curl, CURLOPT_SSLCERT, "cert.pem", false);
	set_certificate(curl, CURLOPT_SSLKEY, "key.pem", false);
}

static int on_progress(void *user G_GNUC_UNUSED, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED,
		       curl_off_t c G_GNUC_UNUSED, curl_off_t d G_GNUC_UNUSED)
{
	return provider_is_abandoned();
}

static void set_connection(CURL *curl)
{
	curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, engine.socket);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, (long)!engine.socket);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)PING_PATIENCE_SEC);
	if (!engine.socket && engine.endpoint.certificates)
		set_tls(curl);
}

static bool fail_to_reach(CURLcode code, const char *cause, GError **error)
{
	const char *hint = START_HINT;
	const struct endpoint *endpoint = &engine.endpoint;
	g_autofree char *tls_hint = NULL;

	if (engine.socket && code == CURLE_COULDNT_CONNECT) {
		int number = access(engine.socket, W_OK) < 0 ? errno : ECONNREFUSED;

		cause = g_strerror(number);
		if (number == EACCES)
			hint = "join the group that owns the socket (usually docker) and log in again, "
			       "or use a rootless engine";
	} else if (!engine.socket && endpoint->certificates && code != CURLE_COULDNT_CONNECT) {
		hint = tls_hint = g_strdup_printf("check ca.pem, cert.pem and key.pem in %s", endpoint->certificates);
	}
	if (endpoint->origin)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, hint,
				"cannot reach the container engine at %s, which %s names: %s", endpoint->address,
				endpoint->origin, cause);
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, hint, "cannot reach the container engine at %s: %s",
			endpoint->address, cause);
}

struct transfer {
	const struct engine_call *call;
	GString *body;
};

static bool take_body(void *user, const void *bytes, size_t length, GError **error)
{
	const struct transfer *transfer = user;
	const struct engine_call *call = transfer->call;
	GString *body = g_string_append_len(transfer->body, bytes, (gssize)length);

	for (const char *end; call->line && (end = memchr(body->str, '\n', body->len));) {
		json_auto_t *line = json_loadb(body->str, end - body->str, 0, NULL);

		g_string_erase(body, 0, end + 1 - body->str);
		if (line && !call->line(line, call->user))
			return box_fail(error, BOX_FAILED, NULL, "the call was ended");
	}
	return body->len <= LONGEST_ANSWER || box_fail(error, BOX_TOO_LARGE, NULL, "its answer is too long");
}

static void configure(CURL *curl, void *user)
{
	const struct transfer *transfer = user;

	set_connection(curl);
	curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L); /* an idle sandbox holds no connection but its stream */
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!transfer->call->line);
}

bool engine_call(struct engine_call *call, GError **error, const char *path_format, ...)
{
	va_list arguments;

	va_start(arguments, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);
	g_autofree char *url = g_strconcat(engine.url, engine.version, path, NULL);
	g_autofree char *text = call->json ? box_json_dump(call->json) : g_strdup("");
	g_autoptr(GString) streamed = g_string_new(NULL);
	g_auto(BoxFetchReply) reply = { 0 };
	g_autoptr(GError) cause = NULL;
	struct box_fetch request = {
		.method = call->method,
		.url = url,
		.headers = (const char *[]){ call->header, NULL },
		.content_type = call->tar ? "application/x-tar" : "application/json",
		.body = g_str_equal(call->method, "POST") ? text : NULL,
		.body_length = strlen(text),
		.sink = take_body,
		.max_reply = LONGEST_ANSWER,
		.total_sec = call->line ? 0 : call->patience_sec ?: USUAL_PATIENCE_SEC,
		.configure = configure,
		.user = &(struct transfer){ call, streamed },
	};

	if (call->tar)
		request.body = g_bytes_get_data(call->tar, &request.body_length);
	engine_call_clear(call);
	if (!box_fetch(&request, &reply, &cause))
		return fail_to_reach(reply.code, cause->message, error);
	GString *body = reply.streamed ? streamed : reply.body;

	call->status = reply.status;
	call->headers = g_steal_pointer(&reply.headers);
	call->answer = json_loadb(body->str, body->len, 0, NULL);
	return call->status < 400 ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "see the engine's log",
			"the container engine says: %.1000s (%ld)",
			box_json_string(call->answer, "message") ?: g_strstrip(body->str), call->status);
}

void engine_call_clear(struct engine_call *call)
{
	call->status = 0;
	g_clear_pointer(&call->answer, json_decref);
	g_clear_pointer(&call->headers, g_hash_table_unref);
}

bool engine_find(GError **error)
{
	g_auto(EngineCall) ping = { "GET", .patience_sec = PING_PATIENCE_SEC };
	guint64 minor;

	if (!read_address(error) || !engine_call(&ping, error, "/_ping"))
		return false;
	const char *version = g_hash_table_lookup(ping.headers, "api-version");

	engine.is_podman = g_hash_table_contains(ping.headers, "libpod-api-version");
	if (!version || !g_str_has_prefix(version, "1.") ||
	    !g_ascii_string_to_unsigned(version + 2, 10, OLDEST_MINOR, G_MAXINT, &minor, NULL))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use Docker 19.03 or later",
				"%s does not speak version 1.%d or later of the Engine API (its version: %s)",
				engine_address(), OLDEST_MINOR, version ?: "none");
	g_snprintf(engine.version, sizeof(engine.version), "/v1.%d", (int)MIN(minor, NEWEST_MINOR));
	return true;
}

/* A byte at a time, since what follows it is the stream. */
static GString *read_head(CURL *curl)
{
	GString *head = g_string_new(NULL);
	curl_socket_t socket;

	curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &socket);
	while (!g_str_has_suffix(head->str, "\r\n\r\n") && head->len < LONGEST_HEAD) {
		size_t got = 0;
		char byte;
		CURLcode code = curl_easy_recv(curl, &byte, 1, &got);

		if (got == 1)
			g_string_append_c(head, byte);
		else if (code != CURLE_AGAIN ||
			 poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, USUAL_PATIENCE_SEC * 1000) <= 0)
			break;
	}
	return head;
}

/*
 * libcurl has no way to hand over a connection after an upgrade, so it only connects. Unless detachKeys is there and
 * empty, Podman looks for Ctrl-P Ctrl-Q in the input.
 */
CURL *engine_attach(const char *container, GError **error)
{
	g_autoptr(CURL) curl = curl_easy_init();
	g_autofree char *request = g_strdup_printf(
		"POST %s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
		"Host: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
		engine.version, container, strstr(engine.url, "//") + 2);
	size_t sent;

	set_connection(curl);
	curl_easy_setopt(curl, CURLOPT_URL, engine.url);
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	CURLcode code = curl_easy_perform(curl);

	if (code == CURLE_OK)
		code = curl_easy_send(curl, request, strlen(request), &sent);
	if (code != CURLE_OK) {
		fail_to_reach(code, curl_easy_strerror(code), error);
		return NULL;
	}
	g_autoptr(GString) head = read_head(curl);

	if (g_str_has_prefix(head->str, "HTTP/1.1 101") || g_str_has_prefix(head->str, "HTTP/1.1 200"))
		return g_steal_pointer(&curl);
	box_fail(error, BOX_BACKEND_UNAVAILABLE, "a proxy in front of the engine must pass on upgraded connections",
		 "cannot attach to the container: the engine answers \"%.*s\"", (int)strcspn(head->str, "\r"),
		 head->str);
	return NULL;
}
