#include "box-skill/fetch/request.h"

#include "common/base/file.h"

#include <errno.h>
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
	int file, write_errno;
	curl_off_t received;
	gint64 shown_at;
};

static long status_of(CURL *curl)
{
	long status = 0;

	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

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

/* Returning 0 ends the transfer. libcurl tells where a redirect leads only once its body has been read. */
static size_t receive(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
	struct transfer *transfer = data;

	transfer->received += (curl_off_t)length;
	if (status_of(transfer->curl) != 200)
		return transfer->received > MAX_UNWANTED_BYTES ? 0 : length;
	if (transfer->received > MAX_BYTES)
		return 0;
	if (!box_write_all(transfer->file, bytes, length)) {
		transfer->write_errno = errno;
		return 0;
	}
	show_progress(transfer);
	return length;
}

static void note_number(const char *line, const char *name, gint64 *number)
{
	if (g_ascii_strncasecmp(line, name, strlen(name)) != 0)
		return;
	g_autofree char *value = g_strstrip(g_strdup(line + strlen(name)));

	g_ascii_string_to_signed(value, 10, 0, G_MAXUINT32, number, NULL);
}

static size_t note_header(char *bytes, size_t size G_GNUC_UNUSED, size_t length, void *data)
{
	g_autofree char *line = g_strndup(bytes, length);
	struct answer *answer = data;

	note_number(line, "retry-after:", &answer->retry_after);
	note_number(line, "x-ratelimit-remaining:", &answer->remaining);
	note_number(line, "x-ratelimit-reset:", &answer->reset);
	return length;
}

static void configure(CURL *curl, const struct request *request)
{
	const char *authorities = g_getenv("CURL_CA_BUNDLE") ?: g_getenv("SSL_CERT_FILE");

	curl_easy_reset(curl);
	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "box/" BOX_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)STALL_SEC);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SEC);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
	curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)MAX_BYTES);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, note_header);
	if (authorities && *authorities)
		curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
	if (request->body)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
	if (request->token) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->token);
	}
}

static bool is_passing(CURLcode code)
{
	return code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_PARTIAL_FILE ||
	       code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
	       code == CURLE_SSL_CONNECT_ERROR || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

static void explain(const struct transfer *transfer, CURLcode code, const char *detail, GError **error)
{
	errno = transfer->write_errno;
	if (transfer->write_errno)
		box_fail_errno(error, "cannot save the download");
	else if (code == CURLE_FILESIZE_EXCEEDED || transfer->received > MAX_BYTES)
		box_fail(error, BOX_TOO_LARGE, NULL, "the download is larger than the limit of %d MiB",
			 MAX_BYTES >> 20);
	else
		box_fail(error, BOX_DOWNLOAD_FAILED,
			 code == CURLE_PEER_FAILED_VERIFICATION ? "to trust a private authority, set SSL_CERT_FILE"
								: "check the address, the network and https_proxy",
			 "%s%s", code == CURLE_PARTIAL_FILE ? "the download is truncated: " : "",
			 *detail ? detail : curl_easy_strerror(code));
}

bool request_send(CURL *curl, const struct request *request, int file, struct answer *answer, GError **error)
{
	struct transfer transfer = { .curl = curl, .file = file };
	struct curl_slist *headers = NULL;
	char detail[CURL_ERROR_SIZE] = "";

	*answer = (struct answer){ .retry_after = -1, .remaining = -1, .reset = -1 };
	if (ftruncate(file, 0) < 0 || lseek(file, 0, SEEK_SET) < 0)
		return box_fail_errno(error, "cannot save the download");
	for (const char *const *header = request->headers; header && *header; header++)
		headers = curl_slist_append(headers, *header);
	configure(curl, request);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
	CURLcode code = curl_easy_perform(curl);

	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_slist_free_all(headers);
	if (transfer.shown_at)
		fputs("\r\033[K", stderr);
	answer->status = status_of(curl);
	if (code == CURLE_OK || answer->status > 200)
		return true;
	answer->passing = is_passing(code);
	explain(&transfer, code, detail, error);
	return false;
}
