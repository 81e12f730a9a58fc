#include "box-mcp/serve/serve.h"

#include "box-mcp/serve/listings.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/tools.h"
#include "box-mcp/serve/watches.h"
#include "common/audit/audit.h"
#include "common/base/memory.h"
#include "common/options/spec-flags.h"
#include "common/spec/secrets.h"
#include "common/spec/spec.h"
#include "common/tools/tool.h"

#include <glib-unix.h>

static bool quitting;

static gboolean on_signal(G_GNUC_UNUSED gpointer user)
{
	serve_quit();
	return G_SOURCE_CONTINUE;
}

bool serve_start(const struct box_flags *flags, GError **error)
{
	g_autoptr(BoxSpec) spec =
		flags->session ? box_tool_spec_for(flags, BOX_TOOL_LOOKS, error) : box_spec_from_flags(flags, error);
	g_autofree char *workdir = NULL;
	g_auto(GStrv) env = NULL;
	double timeout_sec;

	serve_flags.shared = flags;
	if (!spec || !box_run_flags(flags, &timeout_sec, &workdir, &env, error) ||
	    (!spec->session && !box_secrets_check_set(spec->secrets, NULL, error)) ||
	    !box_spec_check_apart(spec, &(struct box_launch){ .env = env }, error) || !tools_start(error))
		return false;
	box_audit_set_scope(spec);
	serve_set_scope(spec->tenant);
	if (!offer_start(g_steal_pointer(&spec), serve_flags.tools, serve_flags.servers != NULL, error))
		return false;
	box_memory_enable_trimming();
	g_unix_signal_add(SIGTERM, on_signal, NULL);
	g_unix_signal_add(SIGINT, on_signal, NULL);
	g_unix_signal_add(SIGHUP, on_signal, NULL);
	return true;
}

void serve_run(void)
{
	while (!quitting)
		g_main_context_iteration(NULL, TRUE);
	requests_cancel_all(NULL);
	listings_stop();
	watches_stop();
}

void serve_quit(void)
{
	quitting = true;
}
