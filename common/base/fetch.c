#include "common/base/fetch.h"

#include "common/base/authorities.h"

#include <poll.h>

enum {
	MAX_HEADERS = 200,
	LONGEST_LIST = 8192,
	FIRST_PAUSE_MS = 200,
	LONGEST_PAUSE_MS = 5000,
	POLL_MS = 1000 /* how often libcurl calls a progress function while nothing arrives */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_mime, curl_mime_free)

struct transfer {
	const struct box_fetch *request;
	struct box_fetch_reply *reply;
	CURL *curl;
	GError **error;
	bool refused; /* by the sink */
};

static void free_pool(void *pool)
{
	curl_multi_cleanup(pool);
}

static GPrivate pools = G_PRIVATE_INIT(free_pool);

void box_fetch_disconnect(void)
{
	g_private_replace(&pools, NULL);
}

/* Returning 0 ends the transfer. */
static size_t on_body(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *user)
{
	struct transfer *transfer = user;
	const struct box_fetch *request = transfer->request;
	struct box_fetch_reply *reply = transfer->reply;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
	if (request->sink && (reply->status == 200 || reply->status == 206)) {
		reply->streamed = true;
		transfer->refused = !request->sink(request->user, bytes, length, transfer->error);
		return transfer->refused ? 0 : length;
	}
	g_string_append_len(reply->body, bytes, (gssize)length);
	return reply->body->len <= request->max_reply ? length : 0;
}

static size_t on_header(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *headers)
{
	const char *colon = memchr(bytes, ':', length);

	if (!colon || g_hash_table_size(headers) >= MAX_HEADERS)
		return length;
	char *name = g_ascii_strdown(bytes, colon - bytes);
	g_autofree char *value = g_strstrip(g_strndup(colon + 1, bytes + length - colon - 1));
	const char *before = g_str_equal(name, "www-authenticate") ? g_hash_table_lookup(headers, name) : NULL;

	g_hash_table_insert(headers, name,
			    before && strlen(before) < LONGEST_LIST ? g_strconcat(before, ", ", value, NULL)
								    : g_steal_pointer(&value));
	return length;
}

static struct curl_slist *list_headers(const struct box_fetch *request)
{
	g_autofree char *type = g_strconcat("Content-Type: ", request->content_type, NULL);
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");

	for (const char *const *header = request->headers; header && *header; header++)
		headers = curl_slist_append(headers, *header);
	return request->content_type ? curl_slist_append(headers, type) : headers;
}

void box_fetch_trust_system(CURL *curl)
{
	const char *bundle = box_system_bundle();

	if (!bundle)
		return;
	curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
	curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
}

static void set_request(CURL *curl, const struct box_fetch *request, curl_mime *form)
{
	box_fetch_trust_system(curl);
	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(g_strcmp0(request->method, "HEAD") == 0));
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "box/" BOX_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request->connect_sec);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, request->total_sec);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)(request->stall_sec > 0));
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request->stall_sec);
	if (request->body) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_length);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
	}
	if (request->file) {
		curl_mimepart *field = curl_mime_addpart(form);

		curl_mime_name(field, "file");
		curl_mime_filedata(field, request->file);
		curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
	}
	if (request->configure)
		request->configure(curl, request->user);
}

bool box_fetch_pause(int cancel, int milliseconds)
{
	return poll(&(struct pollfd){ cancel, POLLIN, 0 }, 1, milliseconds) <= 0;
}

bool box_fetch_back_off(int failures, gint64 at_least_ms, gint64 deadline, int cancel)
{
	int usual = MIN(FIRST_PAUSE_MS << MIN(failures - 1, 8), LONGEST_PAUSE_MS);
	/* By chance, so that thousands of sessions that lost a server together do not come back together. */
	gint64 pause = MAX(usual / 2, at_least_ms) + g_random_int_range(0, usual / 2);

	return g_get_monotonic_time() + pause * 1000 < deadline && box_fetch_pause(cancel, (int)pause);
}

static CURLcode perform(CURL *curl, int cancel)
{
	if (!g_private_get(&pools))
		g_private_set(&pools, curl_multi_init());
	CURLM *pool = g_private_get(&pools);
	int running = 1, left;

	curl_multi_add_handle(pool, curl);
	while (curl_multi_perform(pool, &running) == CURLM_OK && running && box_fetch_pause(cancel, 0))
		curl_multi_poll(pool, &(struct curl_waitfd){ cancel, CURL_WAIT_POLLIN, 0 }, cancel >= 0, POLL_MS, NULL);
	const CURLMsg *end = curl_multi_info_read(pool, &left);
	CURLcode code = end ? end->data.result : CURLE_ABORTED_BY_CALLBACK;

	curl_multi_remove_handle(pool, curl);
	return code;
}

bool box_fetch(const struct box_fetch *request, struct box_fetch_reply *reply, GError **error)
{
	char detail[CURL_ERROR_SIZE] = "", *redirect = NULL;
	g_autoptr(CURL) curl = curl_easy_init();
	g_autoptr(curl_mime) form = curl_mime_init(curl);
	struct transfer transfer = { .request = request, .reply = reply, .curl = curl, .error = error };
	struct curl_slist *headers = list_headers(request);

	box_fetch_reply_clear(reply);
	reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	reply->body = g_string_new(NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, reply->headers);
	set_request(curl, request, form);
	reply->code = perform(curl, request->cancel ? *request->cancel : -1);
	curl_slist_free_all(headers);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &reply->retry_after);
	curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
	reply->redirect = g_strdup(redirect);
	return !transfer.refused &&
	       (reply->code == CURLE_OK ||
		box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "%s", *detail ? detail : curl_easy_strerror(reply->code)));
}

void box_fetch_reply_clear(struct box_fetch_reply *reply)
{
	g_clear_pointer(&reply->headers, g_hash_table_unref);
	if (reply->body)
		g_string_free(reply->body, TRUE);
	g_free(reply->redirect);
	*reply = (struct box_fetch_reply){ 0 };
}
