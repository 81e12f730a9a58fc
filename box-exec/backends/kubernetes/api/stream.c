#include "box-exec/backends/kubernetes/api/stream.h"

#include "box-exec/backends/kubernetes/api/channels.h"
#include "box-exec/backends/kubernetes/api/exchange.h"
#include "box-exec/backends/kubernetes/api/upgrade.h"
#include "common/base/file.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>
#include <wslay/wslay.h>

enum {
	CHUNK = 32 << 10,
	TLS_RECORD = 16 << 10,
	LONGEST_MESSAGE = 1 << 20,
	/* Proxies cut a connection that is silent for a minute, and nothing else would show that the server has
	 * vanished. */
	PING_SEC = 25,
	UNANSWERED_PINGS = 2,
};

struct kube_stream {
	struct upgraded connection;
	wslay_event_context_ptr frames;
	struct channels channels;
	GString *unsent; /* wslay writes a header and each 4 KiB apart, and each write would be a packet */
	size_t offered;  /* TLS wants a write that it put off to be repeated exactly */
	GThread *thread;
	int local;
	gint64 ping_at;
	int pings;
	bool takes_input, starved, ended, unwritable;
};

static void postpone_ping(struct kube_stream *stream)
{
	stream->ping_at = g_get_monotonic_time() + (gint64)PING_SEC * G_USEC_PER_SEC;
}

static bool wants_output(const struct kube_stream *stream)
{
	return !stream->ended && stream->channels.output->len < CHUNK;
}

static ssize_t read_bytes(wslay_event_context_ptr frames, uint8_t *bytes, size_t length, int flags G_GNUC_UNUSED,
			  void *user)
{
	struct kube_stream *stream = user;
	size_t count = 0;

	if (wants_output(stream)) {
		stream->starved = curl_easy_recv(stream->connection.curl, bytes, length, &count) == CURLE_AGAIN;
		stream->ended = !count && !stream->starved;
	}
	if (!count) {
		wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
		return -1;
	}
	stream->pings = 0;
	postpone_ping(stream);
	return (ssize_t)count;
}

static ssize_t write_bytes(wslay_event_context_ptr frames G_GNUC_UNUSED, const uint8_t *bytes, size_t length,
			   int flags G_GNUC_UNUSED, void *user)
{
	g_string_append_len(((struct kube_stream *)user)->unsent, (const char *)bytes, (gssize)length);
	return (ssize_t)length;
}

static int make_mask(wslay_event_context_ptr frames G_GNUC_UNUSED, uint8_t *mask, size_t length,
		     void *user G_GNUC_UNUSED)
{
	return getrandom(mask, length, 0) < 0 ? -1 : 0;
}

static void on_message(wslay_event_context_ptr frames G_GNUC_UNUSED, const struct wslay_event_on_msg_recv_arg *message,
		       void *user)
{
	if (message->opcode == WSLAY_BINARY_FRAME)
		channels_take(&((struct kube_stream *)user)->channels, message->msg, message->msg_length);
}

static void queue(struct kube_stream *stream, uint8_t opcode, const uint8_t *bytes, size_t length)
{
	wslay_event_queue_msg(stream->frames, &(struct wslay_event_msg){ opcode, bytes, length });
}

static void take_input(struct kube_stream *stream)
{
	uint8_t message[1 + CHUNK];
	ssize_t count = recv(stream->local, message + 1, CHUNK, MSG_DONTWAIT);

	message[0] = CHANNEL_STDIN;
	if (count > 0) {
		queue(stream, WSLAY_BINARY_FRAME, message, 1 + count);
	} else if (count == 0) {
		queue(stream, WSLAY_BINARY_FRAME, (uint8_t[]){ CHANNEL_CLOSE, CHANNEL_STDIN }, 2);
		stream->takes_input = false;
	}
}

/* A failure does not end the stream, since the exit status may be waiting to be read. */
static void transmit(struct kube_stream *stream)
{
	wslay_event_send(stream->frames);
	while (stream->unsent->len && !stream->unwritable) {
		size_t count = 0;

		stream->offered = stream->offered ?: MIN(stream->unsent->len, TLS_RECORD);
		CURLcode code = curl_easy_send(stream->connection.curl, stream->unsent->str, stream->offered, &count);

		if (code == CURLE_AGAIN)
			return;
		stream->unwritable = code != CURLE_OK;
		stream->offered = 0;
		g_string_erase(stream->unsent, 0, (gssize)count);
	}
}

static void receive(struct kube_stream *stream)
{
	if (wants_output(stream) && (wslay_event_recv(stream->frames) != 0 || !wslay_event_want_read(stream->frames)))
		stream->ended = true;
}

/* False if nobody reads it any more. */
static bool deliver(struct kube_stream *stream)
{
	GString *output = stream->channels.output;
	ssize_t count = output->len ? send(stream->local, output->str, output->len, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;

	if (count > 0)
		g_string_erase(output, 0, count);
	return count >= 0 || errno == EAGAIN;
}

static void keep_alive(struct kube_stream *stream)
{
	if (g_get_monotonic_time() < stream->ping_at)
		return;
	postpone_ping(stream);
	/* While the reader is slow, an answer could not be seen. */
	if (wants_output(stream) && stream->pings++ == UNANSWERED_PINGS)
		stream->ended = true;
	else if (!stream->unsent->len)
		queue(stream, WSLAY_PING, (const uint8_t *)"", 0);
}

/* False once the caller has hung up, or requests are cancelled. */
static bool await_work(struct kube_stream *stream)
{
	bool sends = stream->unsent->len && !stream->unwritable && !stream->ended;
	bool reads = stream->takes_input && !stream->unsent->len && !stream->ended;
	short far = (short)((wants_output(stream) ? POLLIN : 0) | (sends ? POLLOUT : 0));
	struct pollfd waits[] = {
		{ stream->local, (short)((reads ? POLLIN : 0) | (stream->channels.output->len ? POLLOUT : 0)), 0 },
		{ exchange_cancel_fd(), POLLIN, 0 },
		{ far ? stream->connection.socket : -1, far, 0 },
	};
	/* TLS may hold bytes that the socket no longer shows. */
	gint64 left = wants_output(stream) && !stream->starved ? 0 : stream->ping_at - g_get_monotonic_time();

	poll(waits, G_N_ELEMENTS(waits), left > 0 ? (int)(left / 1000 + 1) : 0);
	if (waits[0].revents & POLLIN)
		take_input(stream);
	return !(waits[0].revents & (POLLHUP | POLLERR)) && !waits[1].revents;
}

static void *carry(void *user)
{
	struct kube_stream *stream = user;

	postpone_ping(stream);
	while ((!stream->ended || stream->channels.output->len) && await_work(stream)) {
		receive(stream);
		if (!deliver(stream))
			break;
		keep_alive(stream);
		transmit(stream);
	}
	if (stream->ended && !stream->channels.status->len)
		exchange_note_outage();
	g_clear_pointer(&stream->connection.curl, curl_easy_cleanup);
	shutdown(stream->local, SHUT_RDWR);
	return NULL;
}

static void add_parameter(GString *query, const char *name, const char *value)
{
	g_string_append_printf(query, "&%s=", name);
	g_string_append_uri_escaped(query, value, NULL, FALSE);
}

static char *make_path(const struct kube_process *process)
{
	g_autofree char *pod = g_uri_escape_string(process->pod, NULL, FALSE);
	g_autoptr(GString) query = g_string_new("stdin=true&stdout=true&stderr=true");

	add_parameter(query, "container", process->container);
	for (const char *const *word = process->argv; *word; word++)
		add_parameter(query, "command", *word);
	return kube_path("pods/%s/exec?%s", pod, query->str);
}

struct kube_stream *kube_stream_open(const struct kube_process *process, int *socket, GError **error)
{
	static const struct wslay_event_callbacks callbacks = { read_bytes, write_bytes, make_mask,
								.on_msg_recv_callback = on_message };
	g_autofree char *path = make_path(process);
	g_autofree struct kube_stream *stream = g_new0(struct kube_stream, 1);
	struct kube_request request = { .path = path, .patience_sec = process->patience_sec };

	if (!upgrade_connect(&request, &stream->connection, error) ||
	    !box_socket_pair(SOCK_STREAM, &stream->local, socket, error)) {
		curl_easy_cleanup(stream->connection.curl);
		return NULL;
	}
	if (wslay_event_context_client_init(&stream->frames, &callbacks, stream) != 0)
		g_error("out of memory");
	wslay_event_config_set_max_recv_msg_length(stream->frames, LONGEST_MESSAGE);
	channels_init(&stream->channels);
	stream->unsent = g_string_new(NULL);
	stream->takes_input = true;
	stream->thread = g_thread_new("stream", carry, stream);
	return g_steal_pointer(&stream);
}

char *kube_stream_finish(struct kube_stream *stream)
{
	shutdown(stream->local, SHUT_RDWR);
	g_thread_join(stream->thread);
	char *complaint = channels_complaint(&stream->channels);

	close(stream->local);
	wslay_event_context_free(stream->frames);
	channels_clear(&stream->channels);
	g_string_free(stream->unsent, TRUE);
	g_free(stream);
	return complaint;
}
