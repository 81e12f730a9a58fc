#include "box-mcp/remote/http.h"

#include "box-mcp/remote/settings.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/spawn.h"

enum {
	CONNECT_SEC = 30,
	MOST_REDIRECTS = 5,
	LONGEST_FAILURE = 1 << 20,
};

static const char *url;
static char *origin, **own_headers;

struct transfer {
	const struct http_request *request;
	struct box_fetch_reply *reply;
};

/* It is libcurl that connects, so its reading of a URL is the one that counts. */
static char *origin_of(const char *text)
{
	CURLU *parsed = curl_url();
	char *scheme = NULL, *host = NULL, *port = NULL;
	bool whole = !curl_url_set(parsed, CURLUPART_URL, text, 0) &&
		     !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
		     !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
		     !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
	char *joined = whole ? g_strdup_printf("%s://%s:%s", scheme, host, port) : NULL;

	curl_free(scheme);
	curl_free(host);
	curl_free(port);
	curl_url_cleanup(parsed);
	return joined;
}

bool http_start(GError **error)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
	url = box_getenv(REMOTE_URL_VARIABLE);
	origin = url ? origin_of(url) : NULL;
	own_headers = g_strsplit(g_getenv(REMOTE_HEADERS_VARIABLE) ?: "", "\n", -1);
	return origin || box_fail(error, BOX_USAGE, "box starts this program for a server that was added with --url",
				  "$" REMOTE_URL_VARIABLE " is not a URL");
}

static bool has_type(const struct box_fetch_reply *reply, const char *type)
{
	const char *given = g_hash_table_lookup(reply->headers, "content-type");

	return given && g_ascii_strncasecmp(given, type, strlen(type)) == 0;
}

static bool on_body(void *user, const void *bytes, size_t length, GError **error)
{
	const struct transfer *transfer = user;
	bool fits = has_type(transfer->reply, "text/event-stream")
			    ? sse_add(transfer->request->messages, bytes, length)
			    : g_string_append_len(transfer->reply->body, bytes, (gssize)length)->len <= RPC_MAX_MESSAGE;

	return fits ||
	       box_fail(error, BOX_TOO_LARGE, NULL, "a message is over the limit of %d MiB", RPC_MAX_MESSAGE >> 20);
}

static void configure(CURL *curl, void *user G_GNUC_UNUSED)
{
	/* Closing a connection is how a request is cancelled, and only a tunnel passes that on at once. */
	curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	if (box_getenv("SSL_CERT_FILE"))
		curl_easy_setopt(curl, CURLOPT_CAINFO, box_getenv("SSL_CERT_FILE"));
	if (box_getenv("SSL_CERT_DIR"))
		curl_easy_setopt(curl, CURLOPT_CAPATH, box_getenv("SSL_CERT_DIR"));
}

static bool fetch(const char *target, struct transfer *transfer, GError **error)
{
	const struct http_request *request = transfer->request;
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();

	g_strv_builder_addv(all, (const char **)own_headers);
	for (guint i = 0; i < request->headers->len; i++)
		g_strv_builder_add(all, request->headers->pdata[i]);
	g_strv_builder_add(all, "Accept: application/json, text/event-stream");
	g_auto(GStrv) headers = g_strv_builder_end(all);
	const struct box_fetch fetch = {
		.method = request->method,
		.url = target,
		.headers = (const char *const *)headers,
		.content_type = request->body ? "application/json" : NULL,
		.body = request->body,
		.body_length = request->body ? strlen(request->body) : 0,
		.sink = on_body,
		.max_reply = LONGEST_FAILURE,
		.connect_sec = CONNECT_SEC,
		.cancel = &request->cancel,
		.configure = configure,
		.user = transfer,
	};
	bool fetched = box_fetch(&fetch, transfer->reply, error);

	sse_end(request->messages);
	if (!fetched)
		g_prefix_error(error, "%s: ", origin);
	return fetched;
}

/* Headers and arguments are for the origin that the user named. Within it, servers often add a slash to the path. */
static bool fetch_within_origin(struct transfer *transfer, GError **error)
{
	const struct box_fetch_reply *reply = transfer->reply;
	g_autofree char *target = g_strdup(url);

	for (int redirects = 0; fetch(target, transfer, error); redirects++) {
		if (!reply->redirect)
			return true;
		g_autofree char *other = origin_of(reply->redirect);

		if (!other || g_ascii_strcasecmp(other, origin) != 0)
			return box_fail(error, BOX_SERVER_FAILED, NULL,
					"%s redirects to %.300s, where box sends nothing; if you trust it, add the "
					"server with that URL",
					origin, other ?: "something that is no URL");
		if (redirects == MOST_REDIRECTS || (reply->status != 307 && reply->status != 308))
			return true;
		g_free(target);
		target = g_strdup(reply->redirect);
	}
	return false;
}

static const char *advice_for(long status)
{
	if (status == 401)
		return "; it wants a valid token in a --header, as box does not log in with OAuth";
	if (status == 404 || status == 405)
		return "; the URL must be that of Streamable HTTP, which often ends in /mcp, and not in /sse";
	return "";
}

bool http_send(const struct http_request *request, struct box_fetch_reply *reply, GError **error)
{
	if (!fetch_within_origin(&(struct transfer){ request, reply }, error))
		return false;
	if (reply->status / 100 != 2)
		return box_fail(error, BOX_SERVER_FAILED, NULL, "%s answered with HTTP status %ld%s", origin,
				reply->status, advice_for(reply->status));
	if (reply->body->len > 0 && has_type(reply, "application/json"))
		request->messages->message(request->messages->user, reply->body);
	return true;
}
