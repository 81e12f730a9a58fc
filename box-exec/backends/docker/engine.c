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

#define PODMAN_HEADER "Libpod-API-Version:"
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
	if (engine.endpoint.trust == TRUST_ANYONE) {
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
		curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
	} else if (set_certificate(curl, CURLOPT_CAINFO, "ca.pem", engine.endpoint.trust == TRUST_OWN_CA)) {
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	set_certificate(curl, CURLOPT_SSLCERT, "cert.pem", false);
	set_certificate(curl, CURLOPT_SSLKEY, "key.pem", false);
}

static CURL *new_handle(const char *path)
{
	g_autofree char *url = g_strconcat(engine.url, engine.version, path, NULL);
	CURL *curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, engine.socket);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, (long)!engine.socket);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)PING_PATIENCE_SEC);
	if (!engine.socket && engine.endpoint.certificates)
		set_tls(curl);
	return curl;
}

static bool fail_to_reach(CURLcode code, const char *detail, GError **error)
{
	const char *cause = *detail ? detail : curl_easy_strerror(code), *hint = START_HINT;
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
	struct engine_call *call;
	CURL *curl;
	GString *body;
};

static bool deliver_lines(struct transfer *transfer)
{
	GString *body = transfer->body;

	for (const char *end; (end = memchr(body->str, '\n', body->len));) {
		json_auto_t *line = json_loadb(body->str, end - body->str, 0, NULL);

		g_string_erase(body, 0, end + 1 - body->str);
		if (line && !transfer->call->line(line, transfer->call->user))
			return false;
	}
	return true;
}

static size_t on_body(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *user)
{
	struct transfer *transfer = user;
	struct engine_call *call = transfer->call;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &call->status);
	g_string_append_len(transfer->body, bytes, (gssize)length);
	if (call->line && call->status == 200 && !deliver_lines(transfer))
		return 0;
	return transfer->body->len > LONGEST_ANSWER ? 0 : length;
}

static size_t on_header(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *user)
{
	struct engine_call *call = user;
	g_autofree char *line = g_strndup(bytes, length);
	char *colon = strchr(line, ':');

	if (call->is_podman && g_ascii_strncasecmp(line, PODMAN_HEADER, strlen(PODMAN_HEADER)) == 0)
		*call->is_podman = true;
	if (colon && call->wanted_header && !call->header) {
		*colon = '\0';
		if (g_ascii_strcasecmp(line, call->wanted_header) == 0)
			call->header = g_strdup(g_strstrip(colon + 1));
	}
	return length;
}

static int on_progress(void *user G_GNUC_UNUSED, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED,
		       curl_off_t c G_GNUC_UNUSED, curl_off_t d G_GNUC_UNUSED)
{
	return provider_is_abandoned();
}

static void set_request(CURL *curl, const struct engine_call *call)
{
	g_autofree char *text = call->json ? box_json_dump(call->json) : g_strdup("");

	if (call->tar) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(call->tar));
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, g_bytes_get_data(call->tar, NULL));
	} else if (g_str_equal(call->method, "POST")) {
		curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, text);
	} else if (g_str_equal(call->method, "HEAD")) {
		curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
	}
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
	if (call->line) {
		curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
		curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	} else {
		curl_easy_setopt(curl, CURLOPT_TIMEOUT, call->patience_sec ? call->patience_sec : USUAL_PATIENCE_SEC);
	}
}

static CURLcode perform(struct transfer *transfer, char *detail)
{
	struct engine_call *call = transfer->call;
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
	CURL *curl = transfer->curl;

	headers = curl_slist_append(headers,
				    call->tar ? "Content-Type: application/x-tar" : "Content-Type: application/json");
	set_request(curl, call);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, call);
	CURLcode code = curl_easy_perform(curl);

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
	curl_slist_free_all(headers);
	return code;
}

bool engine_call(struct engine_call *call, GError **error, const char *path_format, ...)
{
	char detail[CURL_ERROR_SIZE] = "";
	va_list arguments;

	va_start(arguments, path_format);
	g_autofree char *path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);
	g_autoptr(CURL) curl = new_handle(path);
	g_autoptr(GString) body = g_string_new(NULL);

	engine_call_clear(call);
	CURLcode code = perform(&(struct transfer){ call, curl, body }, detail);

	if (code != CURLE_OK) {
		call->status = 0;
		return fail_to_reach(code, detail, error);
	}
	call->answer = json_loadb(body->str, body->len, 0, NULL);
	if (call->status < 400)
		return true;
	const char *message = box_json_string(call->answer, "message");

	return box_fail(error, BOX_BACKEND_UNAVAILABLE, "see the engine's log",
			"the container engine says: %.1000s (%ld)", message ? message : g_strstrip(body->str),
			call->status);
}

void engine_call_clear(struct engine_call *call)
{
	g_clear_pointer(&call->answer, json_decref);
	g_clear_pointer(&call->header, g_free);
}

bool engine_find(GError **error)
{
	g_auto(EngineCall) ping = { "GET", .wanted_header = "Api-Version", .is_podman = &engine.is_podman,
				    .patience_sec = PING_PATIENCE_SEC };
	guint64 minor;

	if (!read_address(error) || !engine_call(&ping, error, "/_ping"))
		return false;
	if (!ping.header || !g_str_has_prefix(ping.header, "1.") ||
	    !g_ascii_string_to_unsigned(ping.header + 2, 10, OLDEST_MINOR, G_MAXINT, &minor, NULL))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use Docker 19.03 or later",
				"%s does not speak version 1.%d or later of the Engine API (its version: %s)",
				engine_address(), OLDEST_MINOR, ping.header ? ping.header : "none");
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
	g_autoptr(CURL) curl = new_handle("/");
	g_autofree char *request = g_strdup_printf(
		"POST %s/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1&detachKeys= HTTP/1.1\r\n"
		"Host: %s\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
		engine.version, container, strstr(engine.url, "//") + 2);
	size_t sent;

	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	CURLcode code = curl_easy_perform(curl);

	if (code == CURLE_OK)
		code = curl_easy_send(curl, request, strlen(request), &sent);
	if (code != CURLE_OK) {
		fail_to_reach(code, "", error);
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
