#include "common/client/link.h"

#include "common/base/json.h"

#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	USUAL_CAPACITY = 2 * (sizeof(struct box_frame) + BOX_MAX_CHUNK),
	LARGE_TRANSFER = 32 << 10,
	SHRINK_AFTER_MS = 1000,
};

struct box_link {
	GSource source;
	int fd;
	void *watch; /* NULL while there is nothing to wait for: poll reports a hang-up whatever is asked */
	enum box_sender peer;
	const struct box_link_handlers *handlers;
	void *user;
	bool paused, closed;
	char *inbox;
	size_t received, capacity;
	guint shrink_timer;
	GQueue outbox;  /* of GBytes */
	size_t backlog; /* their bytes */
};

/* One inbox outlasts its link, since mapping one for each short connection costs more than the messages do. */
static char *swap_spare(char *inbox)
{
	static char *spare;

	return __atomic_exchange_n(&spare, inbox, __ATOMIC_ACQ_REL);
}

static void update_watch(struct box_link *link)
{
	GIOCondition wanted = link->closed ? 0 : (link->paused ? 0 : G_IO_IN) | (link->backlog ? G_IO_OUT : 0);

	if (link->watch && wanted)
		g_source_modify_unix_fd(&link->source, link->watch, wanted);
	else if (wanted)
		link->watch = g_source_add_unix_fd(&link->source, link->fd, wanted);
	else if (link->watch)
		g_source_remove_unix_fd(&link->source, g_steal_pointer(&link->watch));
}

/* Returns how much need not be sent again. What a vanished peer misses counts as sent; reading finds it gone. */
static size_t send_some(struct box_link *link, struct iovec *parts, size_t count, size_t total)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
	ssize_t sent = sendmsg(link->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		return sent;
	return errno == EAGAIN || errno == EINTR || errno == ENOBUFS || errno == ENOMEM ? 0 : total;
}

void box_link_send(struct box_link *link, enum box_frame_type type, guint32 channel, const void *payload, size_t length)
{
	struct box_frame frame = { length, channel, type };
	struct iovec parts[] = { { &frame, sizeof(frame) }, { (void *)payload, length } };
	size_t total = sizeof(frame) + length, sent = link->backlog ? 0 : send_some(link, parts, 2, total);

	if (sent == total)
		return;
	GByteArray *rest = g_byte_array_sized_new(total - sent);

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		size_t skipped = MIN(sent, parts[i].iov_len);

		if (skipped < parts[i].iov_len)
			g_byte_array_append(rest, (guint8 *)parts[i].iov_base + skipped, parts[i].iov_len - skipped);
		sent -= skipped;
	}
	link->backlog += rest->len;
	g_queue_push_tail(&link->outbox, g_byte_array_free_to_bytes(rest));
	update_watch(link);
}

void box_link_send_json(struct box_link *link, enum box_frame_type type, const json_t *value)
{
	g_autofree char *text = box_json_dump(value);

	box_link_send(link, type, 0, text, strlen(text));
}

static void flush(struct box_link *link)
{
	while (link->backlog > 0) {
		g_autoptr(GBytes) next = g_queue_pop_head(&link->outbox);
		struct iovec part;

		part.iov_base = (void *)g_bytes_get_data(next, &part.iov_len);
		size_t sent = send_some(link, &part, 1, part.iov_len);

		link->backlog -= sent;
		if (sent < part.iov_len) {
			g_queue_push_head(&link->outbox, g_bytes_new_from_bytes(next, sent, part.iov_len - sent));
			return;
		}
	}
	update_watch(link);
	if (link->handlers->drained)
		link->handlers->drained(link->user);
}

static void report_closed(struct box_link *link, bool malformed)
{
	if (g_source_is_destroyed(&link->source))
		return;
	link->closed = true;
	update_watch(link);
	link->handlers->closed(link->user, malformed);
}

/* Moves what is left of the inbox to its start, and makes room for a frame of `needed` bytes. */
static void keep_rest(struct box_link *link, size_t from, size_t needed)
{
	link->received -= from;
	if (from > 0)
		memmove(link->inbox, link->inbox + from, link->received);
	size_t capacity = MAX(MAX(needed, link->received), USUAL_CAPACITY);

	if (capacity != link->capacity)
		link->inbox = g_realloc(link->inbox, link->capacity = capacity);
}

static bool deliver_frames(struct box_link *link)
{
	struct box_frame frame = { 0 };
	size_t at = 0;

	while (link->received - at >= sizeof(frame) && !g_source_is_destroyed(&link->source)) {
		memcpy(&frame, link->inbox + at, sizeof(frame));
		if (!box_frame_is_allowed(&frame, link->peer))
			return false;
		if (link->received - at - sizeof(frame) < frame.length)
			break;
		if (!link->handlers->frame(link->user, &frame, link->inbox + at + sizeof(frame)))
			return false;
		at += sizeof(frame) + frame.length;
		frame.length = 0;
	}
	keep_rest(link, at, sizeof(frame) + frame.length);
	return true;
}

static gboolean shrink(void *user)
{
	struct box_link *link = user;
	char *untouched = memcpy(g_malloc(link->capacity), link->inbox, link->received);

	link->shrink_timer = 0;
	g_free(link->inbox);
	link->inbox = untouched;
	malloc_trim(0);
	return G_SOURCE_REMOVE;
}

static void receive(struct box_link *link)
{
	ssize_t got = recv(link->fd, link->inbox + link->received, link->capacity - link->received, MSG_DONTWAIT);

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	link->received += MAX(got, 0);
	/* A session may idle for days after one large transfer, and should not keep that memory. */
	if (link->received > LARGE_TRANSFER && !link->shrink_timer)
		link->shrink_timer = g_timeout_add(SHRINK_AFTER_MS, shrink, link);
	if (got <= 0 || !deliver_frames(link))
		report_closed(link, got > 0);
}

static gboolean dispatch(GSource *source, GSourceFunc callback G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	struct box_link *link = (struct box_link *)source;
	GIOCondition ready = link->watch ? g_source_query_unix_fd(source, link->watch) : 0;

	if (link->backlog && (ready & ~G_IO_IN))
		flush(link);
	if (!g_source_is_destroyed(source) && !link->paused && (ready & ~G_IO_OUT))
		receive(link);
	return G_SOURCE_CONTINUE;
}

static void finalize(GSource *source)
{
	struct box_link *link = (struct box_link *)source;

	g_queue_clear_full(&link->outbox, (GDestroyNotify)g_bytes_unref);
	/* The timer shows that much of the inbox has been touched. */
	g_free(link->shrink_timer || link->capacity != USUAL_CAPACITY ? link->inbox : swap_spare(link->inbox));
}

struct box_link *box_link_new(int fd, enum box_sender peer, const struct box_link_handlers *handlers, void *user)
{
	static GSourceFuncs functions = { .dispatch = dispatch, .finalize = finalize };
	struct box_link *link = (struct box_link *)g_source_new(&functions, sizeof(*link));

	link->fd = fd;
	link->peer = peer;
	link->handlers = handlers;
	link->user = user;
	link->capacity = USUAL_CAPACITY;
	link->inbox = swap_spare(NULL) ?: g_malloc(link->capacity);
	update_watch(link);
	/* Otherwise GLib takes the descriptor out of its poll set and puts it back around every dispatch. */
	g_source_set_can_recurse(&link->source, TRUE);
	g_source_attach(&link->source, NULL);
	return link;
}

void box_link_free(struct box_link *link)
{
	if (link->shrink_timer)
		g_source_remove(link->shrink_timer);
	g_source_destroy(&link->source);
	close(link->fd);
	g_source_unref(&link->source);
}

size_t box_link_backlog(const struct box_link *link)
{
	return link->backlog;
}

void box_link_end_output(struct box_link *link)
{
	shutdown(link->fd, SHUT_WR);
}

void box_link_pause(struct box_link *link, bool paused)
{
	link->paused = paused;
	update_watch(link);
}
