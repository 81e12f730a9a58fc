#include "box-mcp/supervisor/roots.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/supervisor/handshake.h"
#include "box-mcp/supervisor/input.h"
#include "box-mcp/supervisor/state.h"
#include "common/base/json.h"

enum {
	PINGS = 2, /* by the first answer the server has asked, and by the second it has read the empty list */
	PATIENCE_MS = 10000,      /* with a server that does not answer a ping; a busy one may well take seconds */
	START_PATIENCE_MS = 2000, /* no other caller's roots are at stake then */
};

static struct {
	char *holder; /* the caller that was last asked for its roots */
	bool started, emptied;
	guint pings, timer; /* while requests are held back */
	guint unanswered;   /* pings, with those of earlier holds */
	void (*resume)(void);
} roots;

static void announce_change(void)
{
	input_send(rpc_notification("notifications/roots/list_changed", NULL));
}

static void ping(void)
{
	json_auto_t *id = json_integer(ROOTS_PING_ID);

	roots.unanswered++;
	input_send(rpc_request(id, "ping", NULL));
}

static gboolean end_holding(void *user G_GNUC_UNUSED)
{
	g_clear_handle_id(&roots.timer, g_source_remove);
	roots.pings = 0;
	roots.resume();
	return G_SOURCE_REMOVE;
}

static void hold_requests(guint pings, guint patience_ms, void (*resume)(void))
{
	g_clear_handle_id(&roots.timer, g_source_remove);
	roots.pings = pings;
	roots.resume = resume;
	roots.timer = g_timeout_add(patience_ms, end_holding, NULL);
	ping();
}

bool roots_admit(const char *caller, void (*resume)(void))
{
	/* Servers ask as soon as they are initialized. That is no call's doing, and comes before a ping's answer. */
	if (caller && !roots.started && mcp_is_legacy_version(supervisor.version)) {
		roots.started = true;
		hold_requests(1, START_PATIENCE_MS, resume);
	}
	if (roots.holder && g_strcmp0(roots.holder, caller) != 0) {
		g_clear_pointer(&roots.holder, g_free);
		roots.emptied = true;
		announce_change();
		hold_requests(PINGS, PATIENCE_MS, resume);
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
	if (roots.pings == 0 || !roots.emptied || !asks_for_roots(request))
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
	roots.unanswered -= roots.unanswered > 0;
	if (roots.pings == 0 || roots.unanswered > 0)
		return;
	if (--roots.pings > 0)
		ping();
	else
		end_holding(NULL);
}

void roots_reset(void)
{
	g_clear_pointer(&roots.holder, g_free);
	g_clear_handle_id(&roots.timer, g_source_remove);
	roots.pings = roots.unanswered = 0;
	roots.started = roots.emptied = false;
}
