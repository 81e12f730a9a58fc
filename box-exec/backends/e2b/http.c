#include "box-exec/backends/e2b/http.h"

#include "common/base/json.h"

enum {
	ATTEMPTS = 7,
	ATTEMPTS_TO_CONNECT = 3,
	LONGEST_PAUSE_SEC = 10,
	CONNECT_PATIENCE_SEC = 10,
	LONGEST_BODY = 4 << 20,
};

static int cancel_fd = -1;

void http_cancel_on(int fd)
{
	cancel_fd = fd;
}

bool http_pause(int milliseconds)
{
	return box_fetch_pause(cancel_fd, milliseconds);
}

static bool never_arrived(CURLcode code)
{
	return code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT ||
	       code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CONNECT_ERROR || code == CURLE_URL_MALFORMAT;
}

static bool is_worth_retrying(const struct box_fetch_reply *reply)
{
	const char *advice = g_hash_table_lookup(reply->headers, "should-retry");

	if (advice)
		return g_ascii_strcasecmp(advice, "true") == 0 && reply->status >= 400;
	return reply->status == 429 || reply->status >= 500;
}

bool http_send(struct box_fetch request, struct http_reply *reply, GError **error)
{
	struct box_fetch_reply *last = &reply->last;

	request.max_reply = LONGEST_BODY;
	request.connect_sec = CONNECT_PATIENCE_SEC;
	request.stall_sec = HTTP_PATIENCE_SEC;
	request.cancel = request.total_sec ? NULL : &cancel_fd;
	for (int attempt = 1;; attempt++) {
		g_autoptr(GError) cause = NULL;
		bool answered = box_fetch(&request, last, &cause);

		reply->doubtful |= answered ? last->status >= 500 || last->status == 409 : !never_arrived(last->code);
		if (last->streamed && last->code == CURLE_WRITE_ERROR) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return false;
		}
		if ((answered && !is_worth_retrying(last)) || last->streamed ||
		    (reply->doubtful && reply->at_most_once) ||
		    attempt >= (never_arrived(last->code) ? ATTEMPTS_TO_CONNECT : ATTEMPTS) ||
		    !box_fetch_back_off(attempt, CLAMP(last->retry_after, 0, LONGEST_PAUSE_SEC) * 1000, G_MAXINT64,
					request.cancel ? cancel_fd : -1))
			return answered ||
			       box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "%s", curl_easy_strerror(last->code));
	}
}

void http_reply_clear(struct http_reply *reply)
{
	box_fetch_reply_clear(&reply->last);
}

char *http_explain(const struct http_reply *reply)
{
	json_auto_t *body = json_loadb(reply->last.body->str, reply->last.body->len, 0, NULL);
	const char *message = box_json_string(body, "message");

	return g_strdup_printf("HTTP %ld%s%.500s", reply->last.status, message ? ": " : "", message ?: "");
}
