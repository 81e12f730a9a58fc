#include "box-mcp/supervisor/input.h"

#include "box-mcp/rpc/rpc.h"
#include "common/client/job.h"

/* A job's buffer keeps the largest size that it has had, so a line goes in pieces. */
enum {
	PIECE = 32 << 10
};

static struct {
	struct box_job *job;
	bool blocked;
	GQueue lines; /* of GBytes */
	size_t backlog;
} input;

void input_connect(struct box_job *job)
{
	g_queue_clear_full(&input.lines, (GDestroyNotify)g_bytes_unref);
	input.job = job;
	input.blocked = false;
	input.backlog = 0;
}

static void pump(void)
{
	while (!input.blocked && input.backlog > 0) {
		g_autoptr(GBytes) line = g_queue_pop_head(&input.lines);
		size_t length = g_bytes_get_size(line), piece = MIN(length, PIECE);

		input.blocked = !box_job_write(input.job, g_bytes_get_data(line, NULL), piece);
		input.backlog -= piece;
		if (piece < length)
			g_queue_push_head(&input.lines, g_bytes_new_from_bytes(line, piece, length - piece));
	}
}

void input_resume(void)
{
	input.blocked = false;
	pump();
}

void input_send(json_t *message)
{
	char *line = input.job ? rpc_dump(message) : NULL;

	json_decref(message);
	if (!line)
		return;
	size_t length = strlen(line);

	line[length++] = '\n';
	g_queue_push_tail(&input.lines, g_bytes_new_take(line, length));
	input.backlog += length;
	pump();
}

size_t input_backlog(void)
{
	return input.backlog;
}
