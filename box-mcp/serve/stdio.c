#include "box-mcp/serve/stdio.h"

#include "box-mcp/serve/protocol.h"
#include "box-mcp/serve/serve.h"
#include "box-mcp/serve/subscribe.h"
#include "common/base/json-skim.h"
#include "common/base/json.h"
#include "common/serving/stdio-transport.h"

#include <errno.h>
#include <glib-unix.h>
#include <unistd.h>

enum {
	READ_SIZE = 65536,
	PARTING_MS = 3000, /* for the calls in progress when the input ends, as from printf */
};

static struct {
	char bytes[READ_SIZE];
	size_t next, end;
	GString *line;
	struct box_json_skim *skim; /* of a line past the limit */
	guint reader, parting;
} input;

static void send_line(const json_t *message)
{
	g_autofree char *text = rpc_dump(message);

	box_pipes_send(g_string_append_c(g_string_new(text), '\n'));
}

static void on_notification(G_GNUC_UNUSED struct peer *peer, const json_t *notification)
{
	if (box_pipes_backlog() < MAX_BACKLOG)
		send_line(notification);
}

static void quit_if_done(void)
{
	if (input.parting && !requests_pending() && !box_pipes_backlog())
		serve_quit();
}

static void on_answer(G_GNUC_UNUSED struct peer *peer, const json_t *answer)
{
	if (answer)
		send_line(answer);
	quit_if_done();
}

static struct peer client = { .notify = on_notification, .answered = on_answer };

static void refuse_long_line(const struct box_json_skim *skim)
{
	json_auto_t *message = box_json_skim_parse(skim);
	json_t *id = json_object_get(message, "id");

	peer_answer(&client, NULL,
		    error_response(json_is_string(id) || json_is_number(id) ? id : NULL, RPC_INVALID_REQUEST,
				   "the message is over the limit of %d MiB", RPC_MAX_MESSAGE >> 20));
}

static void receive_line(const GString *line)
{
	json_t *refusal = NULL;
	json_auto_t *message = protocol_parse(line->str, line->len, &refusal);

	if (!message) {
		peer_answer(&client, NULL, refusal);
		return;
	}
	if (g_strcmp0(box_json_string(message, "method"), "notifications/initialized") == 0)
		subscribe_open_stream(&client);
	protocol_receive(&client, message);
}

static void end_line(void)
{
	g_autoptr(GString) line = g_steal_pointer(&input.line);
	g_autofree struct box_json_skim *skim = g_steal_pointer(&input.skim);

	if (skim)
		refuse_long_line(skim);
	else if (line && strspn(line->str, " \t\r") < line->len)
		receive_line(line);
}

static void extend_line(const char *bytes, size_t length)
{
	if (input.skim) {
		box_json_skim_add(input.skim, bytes, length);
		return;
	}
	input.line = g_string_append_len(input.line ? input.line : g_string_new(NULL), bytes, (gssize)length);
	if (input.line->len <= RPC_MAX_MESSAGE)
		return;
	g_autoptr(GString) line = g_steal_pointer(&input.line);

	input.skim = g_new0(struct box_json_skim, 1);
	box_json_skim_add(input.skim, line->str, line->len);
}

/* Returns false if some of what was read must wait for the client to take its answers. */
static bool take_lines(void)
{
	while (input.next < input.end && box_pipes_backlog() < MAX_BACKLOG) {
		const char *start = input.bytes + input.next, *newline = memchr(start, '\n', input.end - input.next);
		size_t length = newline ? (size_t)(newline - start) : input.end - input.next;

		extend_line(start, length);
		input.next += length + (newline != NULL);
		if (newline)
			end_line();
	}
	return input.next == input.end;
}

static gboolean on_parting_over(G_GNUC_UNUSED gpointer user)
{
	serve_quit();
	return G_SOURCE_CONTINUE;
}

static gboolean on_readable(int fd, G_GNUC_UNUSED GIOCondition condition, G_GNUC_UNUSED gpointer user)
{
	ssize_t count = read(fd, input.bytes, sizeof(input.bytes));

	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return G_SOURCE_CONTINUE;
	input.next = 0;
	input.end = MAX(count, 0);
	if (count <= 0) {
		end_line();
		input.parting = g_timeout_add(PARTING_MS, on_parting_over, NULL);
		quit_if_done();
	} else if (take_lines()) {
		return G_SOURCE_CONTINUE;
	}
	input.reader = 0;
	return G_SOURCE_REMOVE;
}

static void read_on(void)
{
	if (!input.reader && !input.parting && take_lines())
		input.reader = g_unix_fd_add(box_pipes_input(), G_IO_IN, on_readable, NULL);
	quit_if_done();
}

bool serve_stdio(GError **error)
{
	if (!box_pipes_take(read_on, serve_quit, error))
		return false;
	read_on();
	serve_run();
	subscribe_close_stream(&client);
	box_pipes_release();
	return true;
}
