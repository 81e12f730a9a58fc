#include "box-exec/keeper/logs.h"

#include "box-exec/keeper/client.h"
#include "common/base/json.h"

enum {
	LONGEST_CHARACTER = 4
};

/* The bytes of a character that the process has only begun to print. */
static size_t unfinished_bytes(const struct ring *ring)
{
	g_autoptr(GString) tail = ring_tail(ring, LONGEST_CHARACTER - 1);
	const char *end = tail->str + tail->len, *last = g_utf8_find_prev_char(tail->str, end);

	return last && *last && g_utf8_get_char_validated(last, end - last) == (gunichar)-2 ? end - last : 0;
}

static void skip_dropped(struct client *client)
{
	struct log_reader *reader = client->reader;
	guint64 start = reader->logs->ring.start;

	if (reader->next >= start)
		return;
	g_autofree char *notice =
		g_strdup_printf("%" G_GUINT64_FORMAT " bytes of earlier output were dropped", start - reader->next);

	box_link_send(client->link, BOX_FRAME_NOTICE, 0, notice, strlen(notice));
	reader->dropped += start - reader->next;
	reader->next = start;
}

static void send_output(struct client *client, bool is_last)
{
	struct log_reader *reader = client->reader;
	struct logs *logs = reader->logs;
	guint64 end = logs->ring.end - (reader->wants_text && !logs->result ? unfinished_bytes(&logs->ring) : 0);
	size_t length;

	for (skip_dropped(client); reader->next < end; reader->next += length) {
		const char *bytes = ring_peek(&logs->ring, reader->next, &length);

		length = MIN(MIN(length, end - reader->next), BOX_MAX_CHUNK);
		box_link_send(client->link, BOX_FRAME_STDOUT, 0, bytes, length);
	}
	/* One that gathers output uses it only with the reply, and may be cancelled before that. */
	if (reader->wants_new && (is_last || !reader->pause_ms))
		logs->first_new = MAX(logs->first_new, reader->next);
}

static void reply(struct client *client)
{
	const struct log_reader *reader = client->reader;
	json_t *result = reader->logs->result;

	send_output(client, true);
	client_reply(client,
		     json_pack("{sb sI sI sb sO?}", "ok", true, "next_offset", (json_int_t)reader->next,
			       "dropped_bytes", (json_int_t)reader->dropped, "running", !result, "result", result));
}

static gboolean on_wait_over(void *client)
{
	reply(client);
	return G_SOURCE_REMOVE;
}

void logs_advance(struct client *client)
{
	struct log_reader *reader = client->reader;

	if (box_link_backlog(client->link) < BOX_WINDOW)
		send_output(client, false);
	bool has_some = !reader->follows && reader->next > reader->asked_from;

	if (reader->logs->result || (!reader->follows && !reader->timer) || (has_some && !reader->pause_ms)) {
		reply(client);
	} else if (has_some) {
		g_clear_handle_id(&reader->pause_timer, g_source_remove);
		reader->pause_timer = g_timeout_add(reader->pause_ms, on_wait_over, client);
	}
}

static void advance_readers(const struct logs *logs)
{
	for (const GList *link = keeper.clients; link; link = link->next) {
		struct client *client = link->data;

		if (client->reader && client->reader->logs == logs)
			logs_advance(client);
	}
}

void logs_add(struct logs *logs, const char *bytes, size_t length)
{
	ring_add(&logs->ring, bytes, length);
	advance_readers(logs);
}

void logs_finish(struct logs *logs, json_t *result)
{
	logs->result = result;
	advance_readers(logs);
}

void logs_clear(struct logs *logs)
{
	ring_clear(&logs->ring);
	json_decref(g_steal_pointer(&logs->result));
}

bool logs_serve(struct logs *logs, struct client *client, GError **error)
{
	const json_t *request = client->request;
	bool wants_new = box_json_bool(request, "new");
	guint64 offset = wants_new ? logs->first_new : (guint64)box_json_int(request, "offset");
	double wait_sec = json_number_value(json_object_get(request, "wait_sec"));

	if (offset > logs->ring.end)
		return box_fail(error, BOX_USAGE, "if the process was started again, begin at 0",
				"the offset %" G_GUINT64_FORMAT " is past the %" G_GUINT64_FORMAT
				" bytes that the process has printed",
				offset, logs->ring.end);
	client->reader = g_new(struct log_reader, 1);
	*client->reader = (struct log_reader){
		.logs = logs,
		.asked_from = offset,
		.next = offset,
		.follows = box_json_bool(request, "follow"),
		.wants_new = wants_new,
		.wants_text = box_json_bool(request, "text"),
		.pause_ms = (guint)box_json_int(request, "pause_ms"),
		.timer = wait_sec > 0 ? g_timeout_add((guint)MIN(wait_sec * 1000, G_MAXUINT), on_wait_over, client) : 0,
	};
	logs_advance(client);
	return true;
}
