#include "box-mcp/supervisor/roots.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "common/base/json.h"

enum {
	PINGS = 2, /* by the first answer the server has asked, and by the second it has read the empty list */
	PATIENCE_MS = 2000,
};

static struct {
	char *holder; /* the caller that was last asked for its roots */
	bool emptied;
	guint pings, timer; /* while they are being emptied */
	void (*resume)(void);
} roots;

static void announce_change(void)
{
	input_send(rpc_notification("notifications/roots/list_changed", NULL));
}

static void ping(void)
{
	json_auto_t *id = json_integer(ROOTS_PING_ID);

	input_send(rpc_request(id, "ping", NULL));
}

static gboolean end_emptying(void *user G_GNUC_UNUSED)
{
	g_clear_handle_id(&roots.timer, g_source_remove);
	roots.pings = 0;
	roots.resume();
	return G_SOURCE_REMOVE;
}

bool roots_admit(const char *caller, void (*resume)(void))
{
	if (roots.holder && g_strcmp0(roots.holder, caller) != 0) {
		roots_reset();
		roots.emptied = true;
		roots.pings = PINGS;
		roots.resume = resume;
		roots.timer = g_timeout_add(PATIENCE_MS, end_emptying, NULL);
		announce_change();
		ping();
	}
	if (roots.pings > 0)
		return false;
	if (roots.emptied && caller)
		announce_change();
	return true;
}

static bool asks_for_roots(const json_t *request)
{
	return g_strcmp0(box_json_string(request, "method"), "roots/list") == 0;
}

bool roots_intercept(const json_t *request)
{
	if (roots.pings == 0 || !asks_for_roots(request))
		return false;
	input_send(rpc_result(json_object_get(request, "id"), json_pack("{s[]}", "roots")));
	return true;
}

void roots_note_question(const char *caller, const json_t *request)
{
	if (!asks_for_roots(request))
		return;
	g_free(roots.holder);
	roots.holder = g_strdup(caller);
	roots.emptied = false;
}

/* Another caller's request may have been sent since the question. */
void roots_check_answer(const char *caller, json_t *answer)
{
	if (g_strcmp0(roots.holder, caller) != 0)
		json_array_clear(json_object_get(json_object_get(answer, "result"), "roots"));
}

void roots_take_ping(void)
{
	if (roots.pings == 0)
		return;
	if (--roots.pings > 0)
		ping();
	else
		end_emptying(NULL);
}

void roots_reset(void)
{
	g_clear_pointer(&roots.holder, g_free);
	g_clear_handle_id(&roots.timer, g_source_remove);
	roots.pings = 0;
	roots.emptied = false;
}
