#include "common/serving/stdio-transport.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <unistd.h>

static struct {
	void (*drained)(void), (*broken)(void);
	int in, out, out_flags;
	guint writer;
	GQueue unwritten; /* of GString */
	size_t written;   /* of the first of those */
	size_t backlog;
} pipes;

static void free_text(void *text)
{
	g_string_free(text, TRUE);
}

static void write_backlog(void)
{
	for (GString *text; (text = g_queue_peek_head(&pipes.unwritten));) {
		ssize_t count = write(pipes.out, text->str + pipes.written, text->len - pipes.written);

		if (count < 0) {
			if (errno != EAGAIN)
				pipes.broken();
			return;
		}
		pipes.backlog -= count;
		pipes.written += count;
		if (pipes.written == text->len) {
			free_text(g_queue_pop_head(&pipes.unwritten));
			pipes.written = 0;
		}
	}
}

static gboolean on_writable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, G_GNUC_UNUSED gpointer user)
{
	write_backlog();
	if (pipes.backlog)
		return G_SOURCE_CONTINUE;
	pipes.writer = 0;
	pipes.drained();
	return G_SOURCE_REMOVE;
}

void box_pipes_send(GString *text)
{
	g_queue_push_tail(&pipes.unwritten, text);
	pipes.backlog += text->len;
	if (pipes.writer)
		return;
	write_backlog();
	if (pipes.backlog)
		pipes.writer = g_unix_fd_add(pipes.out, G_IO_OUT, on_writable, NULL);
}

size_t box_pipes_backlog(void)
{
	return pipes.backlog;
}

int box_pipes_input(void)
{
	return pipes.in;
}

bool box_pipes_take(void (*drained)(void), void (*broken)(void), GError **error)
{
	BOX_AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	pipes.drained = drained;
	pipes.broken = broken;
	pipes.in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	pipes.out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	pipes.out_flags = fcntl(STDOUT_FILENO, F_GETFL);
	if (null < 0 || pipes.in < 0 || pipes.out < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || fcntl(pipes.out, F_SETFL, pipes.out_flags | O_NONBLOCK) < 0)
		return box_fail_errno(error, "cannot take over standard input and output");
	return true;
}

void box_pipes_release(void)
{
	g_clear_handle_id(&pipes.writer, g_source_remove);
	g_queue_clear_full(&pipes.unwritten, free_text);
	/* A terminal's flags are shared with the shell. */
	fcntl(pipes.out, F_SETFL, pipes.out_flags);
	dup2(pipes.out, STDOUT_FILENO);
}
