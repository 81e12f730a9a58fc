#include "box-exec/backends/kubernetes/api/upgrade.h"

#include "box-exec/backends/kubernetes/api/channels.h"
#include "box-exec/backends/kubernetes/api/exchange.h"
#include "common/base/token.h"

#include <poll.h>

enum {
	LONGEST_TEXT = 64 << 10,
	KEY_BYTES = 16,
};

struct handshake {
	CURL *curl;
	curl_socket_t socket;
	int cancel;
	gint64 deadline;
	char detail[CURL_ERROR_SIZE];
};

static int check_cancel(void *cancel, curl_off_t a G_GNUC_UNUSED, curl_off_t b G_GNUC_UNUSED,
			curl_off_t c G_GNUC_UNUSED, curl_off_t d G_GNUC_UNUSED)
{
	return poll(&(struct pollfd){ *(int *)cancel, POLLIN, 0 }, 1, 0) > 0;
}

static CURLcode dial(struct handshake *handshake, const struct box_fetch *fetch)
{
	CURL *curl = handshake->curl;

	box_fetch_trust_system(curl);
	fetch->configure(curl, fetch->user);
	curl_easy_setopt(curl, CURLOPT_URL, fetch->url);
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, MIN(fetch->connect_sec, fetch->total_sec));
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, handshake->detail);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_cancel);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &handshake->cancel);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	CURLcode code = curl_easy_perform(curl);

	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	return code ?: curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &handshake->socket);
}

static CURLcode await(const struct handshake *handshake, short event)
{
	struct pollfd waits[] = { { handshake->socket, event, 0 }, { handshake->cancel, POLLIN, 0 } };
	gint64 left = (handshake->deadline - g_get_monotonic_time()) / 1000;

	if (left <= 0 || poll(waits, G_N_ELEMENTS(waits), (int)left) == 0)
		return CURLE_OPERATION_TIMEDOUT;
	return waits[1].revents ? CURLE_ABORTED_BY_CALLBACK : CURLE_OK;
}

static CURLcode send_request(const struct handshake *handshake, const struct exchange *exchange,
			     const struct box_fetch *fetch, const char *key)
{
	g_autofree char *headers = g_strjoinv("\r\n", (char **)fetch->headers);
	g_autofree char *text =
		g_strdup_printf("GET %s%s HTTP/1.1\r\n%s\r\nUser-Agent: box/" BOX_VERSION
				"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
				"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
				"Sec-WebSocket-Protocol: %s\r\n\r\n",
				exchange->endpoint->prefix, exchange->request->path, headers, key, CHANNELS_PROTOCOL);
	CURLcode code = CURLE_OK;

	for (size_t done = 0, length = strlen(text); !code && done < length;) {
		size_t count = 0;

		code = curl_easy_send(handshake->curl, text + done, length - done, &count);
		if (code == CURLE_AGAIN)
			code = await(handshake, POLLOUT);
		done += count;
	}
	return code;
}

/* Byte by byte, so that the first frames stay with libcurl. */
static CURLcode receive_byte(const struct handshake *handshake, GString *text)
{
	size_t count = 0;
	CURLcode code;
	char byte;

	while ((code = curl_easy_recv(handshake->curl, &byte, 1, &count)) == CURLE_AGAIN)
		if ((code = await(handshake, POLLIN)))
			return code;
	if (code || !count)
		return code ?: CURLE_GOT_NOTHING;
	g_string_append_c(text, byte);
	return text->len < LONGEST_TEXT ? CURLE_OK : CURLE_WEIRD_SERVER_REPLY;
}

static CURLcode receive_reply(const struct handshake *handshake, struct box_fetch_reply *reply)
{
	g_autoptr(GString) head = g_string_new(NULL);
	CURLcode code;

	while (head->len < 4 || !g_str_equal(head->str + head->len - 4, "\r\n\r\n"))
		if ((code = receive_byte(handshake, head)))
			return code;
	channels_parse_head(head->str, reply);
	/* The API server gives a refusal its length. Of any other, the status will do. */
	guint64 length = g_ascii_strtoull(g_hash_table_lookup(reply->headers, "content-length") ?: "", NULL, 10);

	while (reply->status >= 300 && reply->body->len < length && !receive_byte(handshake, reply->body))
		;
	return reply->status > 0 ? CURLE_OK : CURLE_WEIRD_SERVER_REPLY;
}

static bool shake_hands(struct exchange *exchange, struct box_fetch *fetch, struct box_fetch_reply *reply,
			GError **error)
{
	g_autoptr(CURL) curl = curl_easy_init();
	g_autofree char *random = box_token_new(), *key = g_base64_encode((guchar *)random, KEY_BYTES);
	struct handshake handshake = { curl, .cancel = exchange->cancel,
				       .deadline = g_get_monotonic_time() + fetch->total_sec * G_USEC_PER_SEC };
	struct upgraded *connection = exchange->user;

	box_fetch_reply_clear(reply);
	reply->code = dial(&handshake, fetch) ?: send_request(&handshake, exchange, fetch, key);
	if (!reply->code) {
		reply->code = receive_reply(&handshake, reply);
		exchange->final = reply->code || reply->status < 300;
	}
	if (reply->code)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "%s",
				*handshake.detail ? handshake.detail : curl_easy_strerror(reply->code));
	/* An old kubelet's way of refusing the protocol is a 403 that says nothing. */
	if (reply->status >= 300 && (reply->status != 403 || g_hash_table_size(reply->headers)))
		return true;
	exchange->final = true;
	if (!channels_are_accepted(reply, key))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL,
				"it is older than Kubernetes 1.30, or a proxy before it does not pass WebSockets");
	*connection = (struct upgraded){ g_steal_pointer(&curl), handshake.socket };
	return true;
}

bool upgrade_connect(struct kube_request *request, struct upgraded *connection, GError **error)
{
	struct exchange exchange = { request, exchange_cancel_fd(), shake_hands, .user = connection };
	g_auto(BoxFetchReply) reply = { 0 };

	return exchange_run(&exchange, &reply, error);
}
