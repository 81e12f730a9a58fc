#include "common/serving/websocket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

enum {
	READ_PER_TURN = 256 * 1024, /* so that a fast peer cannot keep the main loop to itself */
	MAX_OWED_PONGS = 1024,
	KEEPALIVE_SEC = 30,
	KEEPALIVE_PROBES = 3,
	FLUSH_SEC = 30,
	LINGER_SEC = 2,
};

enum stage {
	OPEN,
	FLUSHING,  /* the backlog and the closing frame are being written */
	LINGERING, /* closing a socket with unread input would reset it, and could lose what was written */
	OVER,
};

struct box_websocket {
	GSource source;
	const struct box_http_handlers *handlers;
	void *user;
	wslay_event_context_ptr frames;
	enum stage stage;
	int fd;
	gpointer watch;
	GString *early, *message;
	size_t max_message, allowance;
	unsigned owed_pongs;
	bool paused, in_control_frame, drain_awaited;
};

static bool wants_input(const struct box_websocket *websocket)
{
	return websocket->stage == OPEN && !websocket->paused && websocket->owed_pongs < MAX_OWED_PONGS;
}

static void enter(struct box_websocket *websocket, enum stage stage, int patience_sec)
{
	if (stage <= websocket->stage)
		return;
	websocket->stage = stage;
	g_source_set_ready_time(&websocket->source, g_get_monotonic_time() + (gint64)patience_sec * G_USEC_PER_SEC);
}

static void watch(struct box_websocket *websocket)
{
	bool reads = wants_input(websocket) || websocket->stage == LINGERING;
	bool writes =
		websocket->stage == FLUSHING || (websocket->stage == OPEN && wslay_event_want_write(websocket->frames));

	if (websocket->watch)
		g_source_modify_unix_fd(&websocket->source, websocket->watch,
					(reads ? POLLIN : POLLRDHUP) | (writes ? POLLOUT : 0));
}

static void refuse(struct box_websocket *websocket, uint16_t code, const char *reason)
{
	wslay_event_queue_close(websocket->frames, code, (const uint8_t *)reason, strlen(reason));
	enter(websocket, FLUSHING, FLUSH_SEC);
}

static ssize_t fail_transfer(wslay_event_context_ptr frames, bool for_now)
{
	wslay_event_set_error(frames, for_now ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
	return -1;
}

static ssize_t read_bytes(wslay_event_context_ptr frames, uint8_t *bytes, size_t length, G_GNUC_UNUSED int flags,
			  void *user)
{
	struct box_websocket *websocket = user;

	if (!wants_input(websocket) || websocket->allowance == 0)
		return fail_transfer(frames, true);
	if (websocket->early->len) {
		length = MIN(length, websocket->early->len);
		memcpy(bytes, websocket->early->str, length);
		g_string_erase(websocket->early, 0, (gssize)length);
		return (ssize_t)length;
	}
	ssize_t count = recv(websocket->fd, bytes, MIN(length, websocket->allowance), MSG_DONTWAIT);

	if (count > 0) {
		websocket->allowance -= count;
		return count;
	}
	if (count == 0 || errno != EAGAIN)
		enter(websocket, OVER, 0);
	return fail_transfer(frames, true);
}

static ssize_t write_bytes(wslay_event_context_ptr frames, const uint8_t *bytes, size_t length, int flags, void *user)
{
	struct box_websocket *websocket = user;
	int more = flags & WSLAY_MSG_MORE ? MSG_MORE : 0;
	ssize_t count = send(websocket->fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL | more);

	return count < 0 ? fail_transfer(frames, errno == EAGAIN) : count;
}

static void on_frame(G_GNUC_UNUSED wslay_event_context_ptr frames,
		     const struct wslay_event_on_frame_recv_start_arg *frame, void *user)
{
	struct box_websocket *websocket = user;

	websocket->in_control_frame = wslay_is_ctrl_frame(frame->opcode);
	if (frame->opcode == WSLAY_BINARY_FRAME)
		refuse(websocket, WSLAY_CODE_UNSUPPORTED_DATA, "only text messages are understood");
	else if (!websocket->in_control_frame &&
		 frame->payload_length > websocket->max_message - websocket->message->len)
		refuse(websocket, WSLAY_CODE_MESSAGE_TOO_BIG, "the message is too large");
}

static void on_payload(G_GNUC_UNUSED wslay_event_context_ptr frames,
		       const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *user)
{
	struct box_websocket *websocket = user;

	if (websocket->stage == OPEN && !websocket->in_control_frame)
		g_string_append_len(websocket->message, (const char *)chunk->data, (gssize)chunk->data_length);
}

static void on_message(G_GNUC_UNUSED wslay_event_context_ptr frames, const struct wslay_event_on_msg_recv_arg *message,
		       void *user)
{
	struct box_websocket *websocket = user;

	if (message->opcode == WSLAY_PING)
		websocket->owed_pongs++;
	if (message->opcode != WSLAY_TEXT_FRAME || websocket->stage != OPEN)
		return;
	g_autoptr(GString) text = websocket->message;

	websocket->message = g_string_new(NULL);
	websocket->handlers->message(websocket->user, text->str, text->len);
}

static void receive(struct box_websocket *websocket)
{
	websocket->allowance = READ_PER_TURN;
	if (wslay_event_recv(websocket->frames) != 0)
		enter(websocket, OVER, 0);
	else if (!wslay_event_want_read(websocket->frames))
		enter(websocket, FLUSHING, FLUSH_SEC);
}

static void transmit(struct box_websocket *websocket)
{
	if (wslay_event_send(websocket->frames) != 0)
		enter(websocket, OVER, 0);
	if (websocket->stage == OVER || wslay_event_want_write(websocket->frames))
		return;
	websocket->owed_pongs = 0;
	if (websocket->stage == OPEN && websocket->drain_awaited) {
		websocket->drain_awaited = false;
		websocket->handlers->drained(websocket->user);
	} else if (websocket->stage == FLUSHING && wslay_event_get_close_sent(websocket->frames)) {
		shutdown(websocket->fd, SHUT_WR);
		enter(websocket, LINGERING, LINGER_SEC);
	} else if (websocket->stage == FLUSHING) {
		/* Not sooner, since wslay lets a closing frame overtake the messages. */
		wslay_event_queue_close(websocket->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
	}
}

static void discard_input(struct box_websocket *websocket)
{
	char unwanted[16384];
	ssize_t count = recv(websocket->fd, unwanted, sizeof(unwanted), MSG_DONTWAIT);

	if (count == 0 || (count < 0 && errno != EAGAIN))
		enter(websocket, OVER, 0);
}

static gboolean has_early_input(GSource *source, G_GNUC_UNUSED gint *timeout)
{
	const struct box_websocket *websocket = (struct box_websocket *)source;

	return websocket->early->len && wants_input(websocket);
}

static gboolean dispatch(GSource *source, G_GNUC_UNUSED GSourceFunc callback, G_GNUC_UNUSED gpointer data)
{
	struct box_websocket *websocket = (struct box_websocket *)source;
	bool overdue = websocket->stage != OPEN && g_source_get_time(source) >= g_source_get_ready_time(source);
	bool hung_up = g_source_query_unix_fd(source, websocket->watch) & (POLLRDHUP | POLLHUP | POLLERR);

	if (overdue || (hung_up && !wants_input(websocket)))
		enter(websocket, OVER, 0);
	else if (websocket->stage == LINGERING)
		discard_input(websocket);
	else if (wants_input(websocket))
		receive(websocket);
	if (websocket->stage <= FLUSHING)
		transmit(websocket);
	if (websocket->stage != OVER) {
		watch(websocket);
		return G_SOURCE_CONTINUE;
	}
	websocket->handlers->closed(websocket->user);
	return G_SOURCE_REMOVE;
}

struct box_websocket *box_websocket_new(size_t max_message, const struct box_http_handlers *handlers, void *user)
{
	static GSourceFuncs source_functions = { .prepare = has_early_input, .dispatch = dispatch };
	static const struct wslay_event_callbacks callbacks = {
		.recv_callback = read_bytes,
		.send_callback = write_bytes,
		.on_frame_recv_start_callback = on_frame,
		.on_frame_recv_chunk_callback = on_payload,
		.on_msg_recv_callback = on_message,
	};
	struct box_websocket *websocket = (struct box_websocket *)g_source_new(&source_functions, sizeof(*websocket));

	websocket->handlers = handlers;
	websocket->user = user;
	websocket->max_message = max_message;
	websocket->early = g_string_new(NULL);
	websocket->message = g_string_new(NULL);
	if (wslay_event_context_server_init(&websocket->frames, &callbacks, websocket) != 0)
		g_error("out of memory");
	/* wslay would keep each fragment in a block of its own, which for tiny ones is many times their size. */
	wslay_event_config_set_no_buffering(websocket->frames, 1);
	return websocket;
}

void box_websocket_free(struct box_websocket *websocket)
{
	wslay_event_context_free(websocket->frames);
	g_string_free(websocket->early, TRUE);
	g_string_free(websocket->message, TRUE);
	if (websocket->watch)
		g_source_destroy(&websocket->source);
	g_source_unref(&websocket->source);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

void box_websocket_start(struct box_websocket *websocket, int fd, const char *early, size_t length)
{
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	/* The kernel finds a peer that has vanished, without waking this process as pings would. */
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SEC);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SEC / KEEPALIVE_PROBES);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	websocket->fd = fd;
	g_string_append_len(websocket->early, early, (gssize)length);
	websocket->watch = g_source_add_unix_fd(&websocket->source, fd, 0);
	watch(websocket);
	g_source_attach(&websocket->source, NULL);
}

void box_websocket_send(struct box_websocket *websocket, const char *bytes, size_t length)
{
	const struct wslay_event_msg message = { WSLAY_TEXT_FRAME, (const uint8_t *)bytes, length };

	if (websocket->stage != OPEN)
		return;
	if (wslay_event_queue_msg(websocket->frames, &message) == WSLAY_ERR_NOMEM)
		g_error("out of memory");
	websocket->drain_awaited = true;
	watch(websocket);
}

size_t box_websocket_backlog(const struct box_websocket *websocket)
{
	return wslay_event_get_queued_msg_length(websocket->frames);
}

void box_websocket_pause(struct box_websocket *websocket, bool paused)
{
	websocket->paused = paused;
	if (websocket->stage == OPEN)
		watch(websocket);
}

void box_websocket_end(struct box_websocket *websocket, bool now)
{
	if (websocket->stage == OVER)
		return;
	if (now && websocket->watch) {
		wslay_event_queue_close(websocket->frames, WSLAY_CODE_GOING_AWAY, NULL, 0);
		wslay_event_send(websocket->frames);
	}
	enter(websocket, now ? OVER : FLUSHING, now ? 0 : FLUSH_SEC);
	watch(websocket);
}
