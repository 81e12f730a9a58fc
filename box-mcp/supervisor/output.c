#include "box-mcp/supervisor/output.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/supervisor/clients.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/messages.h"
#include "box-mcp/supervisor/questions.h"
#include "box-mcp/supervisor/roots.h"
#include "box-mcp/supervisor/state.h"
#include "box-mcp/supervisor/subscriptions.h"
#include "box-mcp/supervisor/watchers.h"
#include "common/base/json.h"

enum {
	/* A server that asks and never reads gets no more answers after this many bytes. */
	LONGEST_BACKLOG = RPC_MAX_MESSAGE + (1 << 20),
};

static struct box_rpc_lines lines;

/* The id of the request that the current line answers, even if the line is too long or malformed; else 0. */
static gint64 answered_id(void)
{
	json_auto_t *skim = box_json_skim_parse(&lines.skim);

	return json_object_get(skim, "result") || json_object_get(skim, "error") ? box_json_int(skim, "id") : 0;
}

static void take_request(const json_t *request, json_t *id, const char *method)
{
	if (input_backlog() > LONGEST_BACKLOG)
		return;
	if (g_str_equal(method, "ping"))
		input_send(rpc_result(id, json_object()));
	else if (!roots_intercept(request) && !questions_ask(request))
		input_send(
			rpc_error(id, RPC_METHOD_NOT_FOUND, "box knows of no one client that can answer this", NULL));
}

static void take_notification(const char *method, json_t *params)
{
	if (g_str_equal(method, "notifications/progress")) {
		clients_progress(box_json_int(params, "progressToken"), params);
	} else if (g_str_equal(method, "notifications/cancelled")) {
		questions_withdraw(params);
	} else if (params && g_str_equal(method, "notifications/message")) {
		g_autofree char *text = rpc_dump(params);

		log_line("message", text, strlen(text));
		messages_take(params);
	} else if (subscriptions_take(method, params)) {
		watchers_tell(method, params);
	}
}

static void on_message(void *user G_GNUC_UNUSED, const char *line, size_t length)
{
	gint64 answered = answered_id();

	questions_call_ends(answered);
	if (answered >= FIRST_CALL_ID) {
		clients_answer(answered, line, length);
		return;
	}
	json_auto_t *message = rpc_parse(line, length, NULL);
	const char *method = box_json_string(message, "method");
	json_t *id = json_object_get(message, "id");

	if (method && id)
		take_request(message, id, method);
	else if (method)
		take_notification(method, json_object_get(message, "params"));
	else if (answered < 0)
		subscriptions_ended(answered);
	else if (answered == ROOTS_PING_ID)
		roots_take_ping();
	else if (answered)
		handshake_take(answered, message);
	else
		log_line("stdout", line, length);
}

static void fail_unread_reply(void)
{
	gint64 id = answered_id();

	questions_call_ends(id);
	if (!clients_await(id))
		return;
	g_autoptr(GError) error =
		lines.overlong ? supervisor_error(BOX_TOO_LARGE, "ask for less at a time",
						  "sent a reply over the limit of %d MiB", RPC_MAX_MESSAGE >> 20)
			       : supervisor_error(BOX_SERVER_FAILED, NULL, "sent a reply that is not valid JSON-RPC");

	clients_fail(id, error);
}

static void on_noise(void *user G_GNUC_UNUSED, const char *line, size_t length)
{
	log_line("stdout", line, length);
	fail_unread_reply();
}

static struct box_rpc_lines lines = { .message = on_message, .noise = on_noise };

void output_end(void)
{
	box_rpc_lines_end(&lines);
}

void output_add(const char *bytes, size_t length)
{
	box_rpc_lines_add(&lines, bytes, length);
}
