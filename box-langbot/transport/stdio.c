#include "box-langbot/transport/stdio.h"

#include "box-langbot/actions/dispatch.h"
#include "box-langbot/rpc/framing.h"
#include "common/serving/stdio-transport.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <unistd.h>

enum {
	READ_SIZE = 65536
};

static struct {
	struct connection *connection;
	struct framing framing;
	void (*ended)(const GError *fault);
	guint reader;
	bool paused;
} pipes;

static void on_drained(void)
{
	connection_drained(pipes.connection);
}

static void on_broken(void)
{
	pipes.ended(NULL);
}

static void send_message(G_GNUC_UNUSED void *user, const char *text, size_t length)
{
	GString *lines = g_string_new(NULL);

	framing_append_stdio(lines, text, length);
	box_pipes_send(lines);
}

static size_t backlog(G_GNUC_UNUSED void *user)
{
	return box_pipes_backlog();
}

/* While paused, only a hang-up leads here. */
static gboolean on_readable(int fd, G_GNUC_UNUSED GIOCondition condition, G_GNUC_UNUSED gpointer user)
{
	char bytes[READ_SIZE];
	ssize_t count = pipes.paused ? 0 : read(fd, bytes, sizeof(bytes));
	g_autoptr(GError) error = NULL;

	if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
		pipes.ended(NULL);
	else if (count > 0 && !framing_feed_stdio(&pipes.framing, bytes, count, &error))
		connection_drop(pipes.connection, error);
	return G_SOURCE_CONTINUE;
}

static void set_paused(G_GNUC_UNUSED void *user, bool paused)
{
	if (pipes.reader && pipes.paused == paused)
		return;
	pipes.paused = paused;
	g_clear_handle_id(&pipes.reader, g_source_remove);
	pipes.reader = g_unix_fd_add(box_pipes_input(), paused ? POLLRDHUP : POLLIN, on_readable, NULL);
}

static void drop(G_GNUC_UNUSED void *user, const GError *why)
{
	pipes.ended(why);
}

static void on_message(G_GNUC_UNUSED void *user, const char *bytes, size_t length)
{
	dispatch_message(pipes.connection, bytes, length);
}

bool stdio_start(void (*ended)(const GError *fault), GError **error)
{
	static const struct transport transport = { send_message, backlog, set_paused, drop };

	if (!box_pipes_take(on_drained, on_broken, error))
		return false;
	pipes.ended = ended;
	pipes.framing.message = on_message;
	pipes.connection = connection_new(&transport, NULL, true);
	set_paused(NULL, false);
	return true;
}

void stdio_stop(void)
{
	if (!pipes.connection)
		return;
	g_clear_pointer(&pipes.connection, dispatch_close);
	g_clear_handle_id(&pipes.reader, g_source_remove);
	framing_clear(&pipes.framing);
	box_pipes_release();
}
