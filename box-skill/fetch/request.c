#include "box-skill/fetch/request.h"

#include "common/base/fetch.h"
#include "common/base/file.h"

#include <stdio.h>
#include <unistd.h>

enum {
	MAX_BYTES = 1 << 30,
	MAX_UNWANTED_BYTES = 1 << 20,
	STALL_SEC = 30,
	PROGRESS_USEC = 200000
};

struct transfer {
	CURL *curl;
	const char *token;
	int file;
	curl_off_t received;
	gint64 shown_at;
};

static void show_progress(struct transfer *transfer)
{
	curl_off_t total = -1;

	if (g_get_monotonic_time() - transfer->shown_at < PROGRESS_USEC || !isatty(STDERR_FILENO))
		return;
	g_autofree char *size = g_format_size(transfer->received);

	transfer->shown_at = g_get_monotonic_time();
	curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
	fprintf(stderr, "\r\033[KDownloading: %s", size);
	if (total > 0)
		fprintf(stderr, " (%d%%)", (int)(100 * transfer->received / total));
}

static bool refuse_size(GError **error)
{
	return box_fail(error, BOX_TOO_LARGE, NULL, "the download is larger than the limit of %d MiB", MAX_BYTES >> 20);
}

static bool receive(void *user, const void *bytes, size_t length, GError **error)
{
	struct transfer *transfer = user;

	transfer->received += (curl_off_t)length;
	if (transfer->received > MAX_BYTES)
		return refuse_size(error);
	if (!box_write_all(transfer->file, bytes, length))
		return box_fail_errno(error, "cannot save the download");
	show_progress(transfer);
	return true;
}

static gint64 number_in(const struct box_fetch_reply *reply, const char *header)
{
	gint64 number;

	return g_ascii_string_to_signed(g_hash_table_lookup(reply->headers, header) ?: "", 10, 0, G_MAXUINT32, &number,
					NULL)
		       ? number
		       : -1;
}

static void configure(CURL *curl, void *user)
{
	const char *authorities = g_getenv("CURL_CA_BUNDLE") ?: g_getenv("SSL_CERT_FILE");
	struct transfer *transfer = user;

	transfer->curl = curl;
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 0L); /* libcurl then ignores SIGPIPE */
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
	curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)MAX_BYTES);
	if (authorities && *authorities)
		curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
	if (transfer->token) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, transfer->token);
	}
}

static bool is_passing(CURLcode code)
{
	return code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
	       code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
	       code == CURLE_SSL_CONNECT_ERROR || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

static bool explain(CURLcode code, GError *cause, GError **error)
{
	if (code == CURLE_FILESIZE_EXCEEDED)
		return refuse_size(error);
	if (code == CURLE_WRITE_ERROR) {
		g_propagate_error(error, g_error_copy(cause));
		return false;
	}
	return box_fail(error, BOX_DOWNLOAD_FAILED,
			code == CURLE_PEER_FAILED_VERIFICATION ? "to trust a private authority, set SSL_CERT_FILE"
							       : "check the address, the network and https_proxy",
			"%s%s", code == CURLE_PARTIAL_FILE ? "the download is truncated: " : "", cause->message);
}

bool request_send(const struct request *request, int file, struct answer *answer, char **redirect, GError **error)
{
	struct transfer transfer = { .token = request->token, .file = file };
	struct box_fetch fetch = {
		.url = request->url,
		.headers = request->headers,
		.body = request->body,
		.body_length = request->body ? strlen(request->body) : 0,
		.sink = receive,
		.max_reply = MAX_UNWANTED_BYTES, /* libcurl tells where a redirect leads only after its body */
		.connect_sec = STALL_SEC,
		.stall_sec = STALL_SEC,
		.configure = configure,
		.user = &transfer,
	};
	g_auto(BoxFetchReply) reply = { 0 };
	g_autoptr(GError) cause = NULL;

	if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
		return box_fail_errno(error, "cannot save the download");
	bool answered = box_fetch(&fetch, &reply, &cause) || reply.status > 200;

	if (transfer.shown_at)
		fputs("\r\033[K", stderr);
	*answer = (struct answer){ reply.status, !answered && is_passing(reply.code), number_in(&reply, "retry-after"),
				   number_in(&reply, "x-ratelimit-remaining"), number_in(&reply, "x-ratelimit-reset") };
	*redirect = g_steal_pointer(&reply.redirect);
	return answered || explain(reply.code, cause, error);
}
