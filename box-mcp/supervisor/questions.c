#include "box-mcp/supervisor/questions.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/roots.h"
#include "box-mcp/supervisor/state.h"
#include "common/base/json.h"

enum {
	MOST_OPEN = 32 /* questions of one call */
};

struct call {
	gint64 id;
	char *caller;
	struct box_link *link; /* NULL once abandoned */
	double timeout_sec;
	gint64 forget_at; /* once abandoned: a server that heeds a cancellation never says so */
	json_t *open;     /* the ids of its questions */
	bool delayed;
};

static GQueue calls; /* the newest first */

static struct call *find_call(gint64 id)
{
	for (const GList *item = calls.head; item; item = item->next)
		if (((struct call *)item->data)->id == id)
			return item->data;
	return NULL;
}

static void forget(struct call *call)
{
	g_queue_remove(&calls, call);
	json_decref(call->open);
	g_free(call->caller);
	g_free(call);
}

static void forget_expired(void)
{
	for (GList *item = calls.head, *next; item; item = next) {
		struct call *call = item->data;

		next = item->next;
		if (call->forget_at && call->forget_at < g_get_monotonic_time())
			forget(call);
	}
}

void questions_call_begins(gint64 id, struct box_link *link, const char *caller, double timeout_sec)
{
	if (!mcp_is_legacy_version(supervisor.version))
		return;
	struct call call = {
		.id = id, .caller = g_strdup(caller), .link = link, .timeout_sec = timeout_sec, .open = json_array()
	};

	forget_expired();
	g_queue_push_head(&calls, g_memdup2(&call, sizeof(call)));
}

static void refuse_open(struct call *call)
{
	json_t *id;
	size_t i;

	json_array_foreach (call->open, i, id)
		input_send(rpc_error(id, RPC_INTERNAL_ERROR, "the call has ended, so nobody will answer", NULL));
	json_array_clear(call->open);
}

void questions_call_abandoned(gint64 id)
{
	struct call *call = find_call(id);

	if (!call || !call->link)
		return;
	refuse_open(call);
	call->link = NULL;
	call->forget_at = g_get_monotonic_time() + (gint64)milliseconds(call->timeout_sec) * 1000;
}

void questions_call_ends(gint64 id)
{
	struct call *call = find_call(id);

	if (!call)
		return;
	refuse_open(call);
	forget(call);
}

void questions_reset(void)
{
	while (calls.head)
		forget(calls.head->data);
	roots_reset();
}

bool questions_delayed(gint64 id)
{
	struct call *call = find_call(id);
	bool delayed = call && call->delayed;

	if (call)
		call->delayed = json_array_size(call->open) > 0;
	return delayed;
}

/* Among one caller's calls, the likeliest is the newest of those that wait for the fewest answers. */
static struct call *find_asker(void)
{
	struct call *asker = NULL;

	forget_expired();
	for (const GList *item = calls.head; item; item = item->next) {
		struct call *call = item->data;

		if (!call->caller || g_strcmp0(call->caller, ((struct call *)calls.head->data)->caller) != 0)
			return NULL;
		if (call->link && (!asker || json_array_size(call->open) < json_array_size(asker->open)))
			asker = call;
	}
	return asker;
}

static void tell_caller(const struct call *call, const json_t *message)
{
	g_autofree char *text = rpc_dump(message);

	box_link_send(call->link, BOX_FRAME_ASIDE, 0, text, strlen(text));
}

bool questions_ask(const json_t *request)
{
	struct call *call = find_asker();

	if (!call || json_array_size(call->open) >= MOST_OPEN || box_link_backlog(call->link) > RPC_MAX_MESSAGE)
		return false;
	json_array_append(call->open, json_object_get(request, "id"));
	call->delayed = true;
	roots_note_question(call->caller, request);
	tell_caller(call, request);
	return true;
}

/* Returns whether it was open. */
static bool close_question(struct call *call, const json_t *id)
{
	for (size_t i = 0; i < json_array_size(call->open); i++)
		if (json_equal(json_array_get(call->open, i), id))
			return json_array_remove(call->open, i) == 0;
	return false;
}

void questions_withdraw(const json_t *params)
{
	json_auto_t *withdrawal = json_pack("{sO*}", "id", json_object_get(params, "requestId"));

	for (const GList *item = calls.head; item; item = item->next)
		if (close_question(item->data, json_object_get(withdrawal, "id")))
			tell_caller(item->data, withdrawal);
}

void questions_take_answer(gint64 id, const char *text, size_t length)
{
	struct call *call = find_call(id);
	json_auto_t *answer = rpc_parse(text, length, NULL);

	if (!call || !close_question(call, json_object_get(answer, "id")))
		return;
	roots_check_answer(call->caller, answer);
	input_send(json_incref(answer));
}
