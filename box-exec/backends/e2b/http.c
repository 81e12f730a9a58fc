#include "box-exec/backends/e2b/http.h"

#include "common/base/json.h"

#include <curl/curl.h>
#include <poll.h>

enum {
	ATTEMPTS = 6,
	ATTEMPTS_TO_CONNECT = 3,
	FIRST_PAUSE_MS = 200,
	LONGEST_PAUSE_SEC = 10,
	CONNECT_PATIENCE_SEC = 10,
	PATIENCE_SEC = 60,
	LONGEST_BODY = 4 << 20,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_mime, curl_mime_free)

struct transfer {
	const struct http_request *request;
	struct http_reply *reply;
	CURL *curl;
	bool streamed;
	enum {
		UNADVISED,
		RETRY,
		DO_NOT_RETRY
	} advice;        /* from Should-Retry */
	GError *refusal; /* the sink's */
};

static void free_pool(void *pool)
{
	curl_multi_cleanup(pool);
}

static GPrivate pools = G_PRIVATE_INIT(free_pool);
static int cancel_fd = -1;

void http_cancel_on(int fd)
{
	cancel_fd = fd;
}

bool http_pause(int milliseconds)
{
	return poll(&(struct pollfd){ cancel_fd, POLLIN, 0 }, 1, milliseconds) <= 0;
}

void http_disconnect(void)
{
	g_private_replace(&pools, NULL);
}

static size_t on_body(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *user)
{
	struct transfer *transfer = user;
	const struct http_request *request = transfer->request;
	struct http_reply *reply = transfer->reply;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
	if (request->sink && reply->status == 200) {
		transfer->streamed = true;
		return request->sink(request->user, bytes, length, &transfer->refusal) ? length : 0;
	}
	g_string_append_len(reply->body, bytes, (gssize)length);
	return reply->body->len <= LONGEST_BODY ? length : 0;
}

static size_t on_header(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *user)
{
	static const char name[] = "Should-Retry:";
	g_autofree char *line = g_strndup(bytes, length);
	struct transfer *transfer = user;

	if (g_ascii_strncasecmp(line, name, strlen(name)) == 0)
		transfer->advice =
			g_ascii_strcasecmp(g_strstrip(line + strlen(name)), "true") == 0 ? RETRY : DO_NOT_RETRY;
	return length;
}

static CURLcode perform(CURL *curl, bool cancellable)
{
	if (!g_private_get(&pools))
		g_private_set(&pools, curl_multi_init());
	CURLM *pool = g_private_get(&pools);
	int running = 1, left;

	curl_multi_add_handle(pool, curl);
	while (curl_multi_perform(pool, &running) == CURLM_OK && running && (!cancellable || http_pause(0)))
		curl_multi_poll(pool, &(struct curl_waitfd){ cancel_fd, CURL_WAIT_POLLIN, 0 }, cancellable,
				PATIENCE_SEC * 1000, NULL);
	const CURLMsg *end = curl_multi_info_read(pool, &left);
	CURLcode code = end ? end->data.result : CURLE_ABORTED_BY_CALLBACK;

	curl_multi_remove_handle(pool, curl);
	return code;
}

/* Redirects are not followed, since the headers hold secrets. */
static void configure(struct transfer *transfer, curl_mime *form)
{
	const struct http_request *request = transfer->request;
	CURL *curl = transfer->curl;

	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "box/" BOX_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_PATIENCE_SEC);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, request->brief ? (long)PATIENCE_SEC : 0L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)PATIENCE_SEC);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
	if (request->body) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->len);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body->str);
	}
	if (request->file) {
		curl_mimepart *field = curl_mime_addpart(form);

		curl_mime_name(field, "file");
		curl_mime_filedata(field, request->file);
		curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
	}
}

static struct curl_slist *list_headers(const struct http_request *request)
{
	g_autofree char *type =
		request->content_type ? g_strconcat("Content-Type: ", request->content_type, NULL) : NULL;
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");

	for (const char *const *header = request->headers; *header; header++)
		headers = curl_slist_append(headers, *header);
	return type ? curl_slist_append(headers, type) : headers;
}

static bool never_arrived(CURLcode code)
{
	return code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
	       code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CONNECT_ERROR || code == CURLE_URL_MALFORMAT;
}

static bool pause_after(const struct transfer *transfer, int attempt)
{
	int pause = FIRST_PAUSE_MS << (attempt - 1);
	curl_off_t asked = 0;

	curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &asked);
	pause += g_random_int_range(0, pause / 4);
	pause = MAX(pause, (int)CLAMP(asked, 0, LONGEST_PAUSE_SEC) * 1000);
	if (!transfer->request->brief)
		return http_pause(pause);
	g_usleep(pause * 1000L);
	return true;
}

static bool is_worth_retrying(const struct transfer *transfer)
{
	long status = transfer->reply->status;

	if (transfer->advice != UNADVISED)
		return transfer->advice == RETRY && status >= 400;
	return status == 429 || status >= 500;
}

static CURLcode persist(struct transfer *transfer)
{
	struct http_reply *reply = transfer->reply;

	for (int attempt = 1;; attempt++) {
		g_string_truncate(reply->body, 0);
		transfer->advice = UNADVISED;
		CURLcode code = perform(transfer->curl, !transfer->request->brief);

		curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
		bool answered = code == CURLE_OK && !is_worth_retrying(transfer);

		reply->doubtful |=
			code == CURLE_OK ? reply->status >= 500 || reply->status == 409 : !never_arrived(code);
		if (answered || transfer->streamed ||
		    attempt >= (never_arrived(code) ? ATTEMPTS_TO_CONNECT : ATTEMPTS) ||
		    !pause_after(transfer, attempt))
			return code;
	}
}

bool http_send(const struct http_request *request, struct http_reply *reply, GError **error)
{
	g_autoptr(CURL) curl = curl_easy_init();
	g_autoptr(curl_mime) form = curl_mime_init(curl);
	struct transfer transfer = { .request = request, .reply = reply, .curl = curl };
	struct curl_slist *headers = list_headers(request);

	reply->body = reply->body ?: g_string_new(NULL);
	configure(&transfer, form);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	CURLcode code = persist(&transfer);

	curl_slist_free_all(headers);
	if (transfer.refusal) {
		g_propagate_error(error, transfer.refusal);
		return false;
	}
	return code == CURLE_OK || box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "%s", curl_easy_strerror(code));
}

void http_reply_clear(struct http_reply *reply)
{
	if (reply->body)
		g_string_free(g_steal_pointer(&reply->body), TRUE);
}

char *http_explain(const struct http_reply *reply)
{
	json_auto_t *body = json_loadb(reply->body->str, reply->body->len, 0, NULL);
	const char *message = box_json_string(body, "message");

	return g_strdup_printf("HTTP %ld%s%.500s", reply->status, message ? ": " : "", message ?: "");
}
