/*
 * One blocking HTTP request, with no redirect followed and no second try. Any thread may make them, and each keeps its
 * own connections. A program that calls this must link libcurl, which is slow to load, so only helper programs do.
 */
#pragma once

#include "common/base/error.h"

#include <curl/curl.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)

typedef bool box_fetch_sink(void *user, const void *bytes, size_t length, GError **error);

/* All but the URL may be left out. */
struct box_fetch {
	const char *method, *url;
	const char *const *headers;
	const char *content_type;
	const void *body;
	size_t body_length;
	const char *file;     /* a path, whose content is sent as a form's one field */
	box_fetch_sink *sink; /* takes the body of a 200 or a 206 */
	size_t max_reply;     /* of a body that the sink does not take */
	long connect_sec, stall_sec, total_sec;
	const int *cancel;                         /* a descriptor that ends the request by becoming readable */
	void (*configure)(CURL *curl, void *user); /* has the last word on libcurl's options */
	void *user;
};

typedef struct box_fetch_reply {
	CURLcode code;
	long status;
	GHashTable *headers; /* by their names in lower case; the last of each, but all of WWW-Authenticate */
	GString *body;
	bool streamed;          /* the sink has had bytes */
	char *redirect;         /* an absolute URL, or NULL */
	curl_off_t retry_after; /* in seconds, or 0 */
} BoxFetchReply;

/* Any status is a success. Fails with the sink's error, or with BOX_DOWNLOAD_FAILED. The reply starts out as zeros. */
bool box_fetch(const struct box_fetch *request, struct box_fetch_reply *reply, GError **error);

void box_fetch_reply_clear(struct box_fetch_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxFetchReply, box_fetch_reply_clear)

/* Returns false as soon as `cancel`, which may be -1, is readable. */
bool box_fetch_pause(int cancel, int milliseconds);

/*
 * The pause before another try: the longer the more have failed, and none that would end after `deadline`, which is in
 * monotonic time. Returns false if it is time to give up.
 */
bool box_fetch_back_off(int failures, gint64 at_least_ms, gint64 deadline, int cancel);

/* Points a handle at this machine's certificate authorities, as box_fetch does its own. */
void box_fetch_trust_system(CURL *curl);

/* Closes this thread's connections. Other threads than the first do so as they end. */
void box_fetch_disconnect(void);
