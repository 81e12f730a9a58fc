#include "box-exec/backends/docker/relay.h"

#include "box-exec/backends/docker/demux.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	KEEPER = STDIN_FILENO,
	CHUNK = 128 << 10,
	START_PATIENCE_MS = 30000,
};

static struct {
	CURL *curl;
	curl_socket_t socket;
	GThread *thread;
	struct demux demux;
	GByteArray *to_keeper, *to_container;
	bool unread; /* TLS may hold bytes of which poll knows nothing */
} relay;

/* Each of these four moves what it can without waiting, and returns false at the end of its stream. */

static bool read_container(void)
{
	static guint8 chunk[CHUNK];
	size_t got = 0;
	CURLcode code = curl_easy_recv(relay.curl, chunk, sizeof(chunk), &got);

	relay.unread = got > 0;
	return code == CURLE_AGAIN || (got > 0 && demux_feed(&relay.demux, chunk, got, relay.to_keeper));
}

static bool write_container(void)
{
	size_t sent = 0;
	CURLcode code = curl_easy_send(relay.curl, relay.to_container->data, relay.to_container->len, &sent);

	g_byte_array_remove_range(relay.to_container, 0, sent);
	return code == CURLE_OK || code == CURLE_AGAIN;
}

static bool read_keeper(void)
{
	g_byte_array_set_size(relay.to_container, CHUNK);
	ssize_t got = recv(KEEPER, relay.to_container->data, CHUNK, MSG_DONTWAIT);

	g_byte_array_set_size(relay.to_container, MAX(got, 0));
	return got > 0 || (got < 0 && errno == EAGAIN);
}

static bool write_keeper(void)
{
	ssize_t sent = send(KEEPER, relay.to_keeper->data, relay.to_keeper->len, MSG_DONTWAIT);

	g_byte_array_remove_range(relay.to_keeper, 0, MAX(sent, 0));
	return sent >= 0 || errno == EAGAIN;
}

/* A side is read only when what it last gave has been passed on, which bounds the memory. */
static bool take_turn(void)
{
	bool for_keeper = relay.to_keeper->len > 0, for_container = relay.to_container->len > 0;
	short container_events = (short)((for_keeper ? 0 : POLLIN) | (for_container ? POLLOUT : 0));
	struct pollfd fds[] = {
		{ KEEPER, (short)((for_container ? 0 : POLLIN) | (for_keeper ? POLLOUT : 0)), 0 },
		{ container_events ? relay.socket : -1, container_events, 0 },
	};

	if (TEMP_FAILURE_RETRY(poll(fds, 2, relay.unread && !for_keeper ? 0 : -1)) < 0 || (fds[0].revents & POLLHUP))
		return false;
	return (!(fds[0].revents & POLLIN) || read_keeper()) && (relay.to_container->len == 0 || write_container()) &&
	       (for_keeper || !(fds[1].revents || relay.unread) || read_container()) &&
	       (relay.to_keeper->len == 0 || write_keeper());
}

static void *carry(void *user G_GNUC_UNUSED)
{
	while (take_turn())
		;
	shutdown(KEEPER, SHUT_RDWR);
	return NULL;
}

GBytes *relay_open(CURL *attached, size_t length, GError **error)
{
	relay.curl = attached;
	relay.to_keeper = g_byte_array_new();
	relay.to_container = g_byte_array_new();
	curl_easy_getinfo(attached, CURLINFO_ACTIVESOCKET, &relay.socket);
	while (read_container() && relay.to_keeper->len <= length)
		if (!relay.unread && poll(&(struct pollfd){ relay.socket, POLLIN, 0 }, 1, START_PATIENCE_MS) <= 0)
			break;
	if (relay.to_keeper->len <= length) {
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "see the engine's log",
			 "box-init did not start in the container: %s",
			 relay.demux.complaint_length ? g_strstrip(relay.demux.complaint) : "it said nothing");
		return NULL;
	}
	GBytes *preamble = g_bytes_new(relay.to_keeper->data, length);

	g_byte_array_remove_range(relay.to_keeper, 0, length);
	return preamble;
}

void relay_start(void)
{
	relay.thread = g_thread_new("relay", carry, NULL);
}

void relay_stop(void)
{
	shutdown(KEEPER, SHUT_RDWR);
	g_clear_pointer(&relay.thread, g_thread_join);
}

void relay_free(void)
{
	g_clear_pointer(&relay.curl, curl_easy_cleanup);
	g_clear_pointer(&relay.to_keeper, g_byte_array_unref);
	g_clear_pointer(&relay.to_container, g_byte_array_unref);
}
