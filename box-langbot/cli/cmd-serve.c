#include "box-langbot/actions/runtime.h"
#include "box-langbot/cli/commands.h"
#include "box-langbot/rpc/access.h"
#include "box-langbot/transport/routes.h"
#include "box-langbot/transport/stdio.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/serving/address.h"
#include "common/settings/config.h"
#include "common/spec/secrets.h"

#include <glib-unix.h>
#include <stdio.h>
#include <string.h>

enum {
	DEFAULT_PORT = 5410,
};

static char *host_flag, *port_flag;
static gboolean use_stdio, no_token_needed;

static const GOptionEntry serve_options[] = {
	BOX_FLAG("stdio", 's', &use_stdio, "take requests on standard input, and only relays on the port"),
	BOX_VALUE("host", 0, &host_flag, "ADDRESS", "listen on this IP address (127.0.0.1)"),
	BOX_VALUE("port", 0, &port_flag, "PORT", "listen on this port (5410); 0 picks a free one"),
	BOX_FLAG("insecure-no-token", 0, &no_token_needed, "without a control token, serve anyone, on any address"),
	NETWORK_OPTION,
	BOX_ALLOW_HOST_OPTION,
	BOX_DISK_OPTION,
	BOX_FLAG("stdio-control", 0, &use_stdio, "the same as --stdio"),
	BOX_VALUE("ws-control-port", 0, &port_flag, "PORT", "the same as --port"),
	G_OPTION_ENTRY_NULL,
};

static bool stopping;
static GError *fault;

static void stop(const GError *why)
{
	if (why && !stopping)
		fault = g_error_copy(why);
	stopping = true;
}

static gboolean on_signal(G_GNUC_UNUSED gpointer user)
{
	stop(NULL);
	return G_SOURCE_CONTINUE;
}

static bool check_exposure(const char *host, GError **error)
{
	if (box_is_loopback(host) || access_has_token() || no_token_needed)
		return true;
	return box_fail(error, BOX_USAGE,
			"set $LANGBOT_BOX_CONTROL_TOKEN to the same secret here and for LangBot, or pass "
			"--insecure-no-token if only LangBot can reach that address",
			"will not listen on %s without a control token: whoever reaches it could run commands", host);
}

/* On stdio only the relays need the port, so the server is of use without it. */
static bool open_port(const char *host, int port, struct box_http_server **server, GError **error)
{
	*server = routes_listen(host, port, !use_stdio, error);
	if (*server) {
		fprintf(stderr, strchr(host, ':') ? "box: listening on [%s]:%d\n" : "box: listening on %s:%d\n", host,
			box_http_port(*server));
		return true;
	}
	if (!use_stdio)
		return box_refine(error, BOX_FAILED,
				  "if another runtime has that port, stop it or choose another --port");
	box_warn("%s; LangBot cannot use the MCP servers that it starts here", (*error)->message);
	g_clear_error(error);
	return true;
}

bool check_no_tenant_flag(const char *tenant_flag, GError **error)
{
	return !tenant_flag || box_fail(error, BOX_USAGE, "leave it out",
					"--tenant cannot narrow a LangBot's server: each request names its own");
}

bool take_disk_flag(const char *disk_flag, GError **error)
{
	const char *cap = disk_flag ? disk_flag : g_getenv(DISK_VARIABLE);
	gint64 checked;

	return !cap || (box_parse_int("--disk", cap, 0, G_MAXINT, &checked, error) &&
			box_config_set("local.workspace_quota_mb", cap, "--disk", error));
}

bool take_network_flags(const struct box_flags *flags, GError **error)
{
	const char *network = flags->network ? flags->network : g_getenv(NETWORK_VARIABLE);
	const char *from_run = g_getenv(ALLOW_HOSTS_VARIABLE);
	json_auto_t *rules = flags->allow_hosts ? box_json_from_strv(flags->allow_hosts)
			     : from_run         ? box_json_text(from_run)
						: NULL;

	if ((network && !box_config_set("default_network", network, "--network", error)) ||
	    (rules && !box_config_assign("allow_hosts", rules, "--allow-host", NULL, error)))
		return box_refine(error, BOX_USAGE, NULL);
	if (!box_secrets_check_set(box_config_list("secrets"), NULL, error))
		return false;
	return !rules || !network || !g_str_equal(box_config_string("default_network"), "off") ||
	       box_fail(error, BOX_USAGE, "leave one of them out", "--allow-host contradicts --network off");
}

static int run_serve(const struct box_flags *flags, G_GNUC_UNUSED char **arguments, GError **error)
{
	const char *host = host_flag ? host_flag : "127.0.0.1";
	struct box_http_server *server = NULL;
	gint64 port = DEFAULT_PORT;

	if (g_getenv(CHECKPOINT_VARIABLE))
		box_config_set("checkpoint", "true", "--checkpoint", NULL);
	if ((port_flag && !box_parse_int("--port", port_flag, 0, G_MAXUINT16, &port, error)) ||
	    !check_no_tenant_flag(flags->tenant, error) || !take_network_flags(flags, error) ||
	    !take_disk_flag(flags->disk, error) || !box_check_host(host, error) ||
	    !access_start(no_token_needed, error) || !check_exposure(host, error))
		return 0;
	box_memory_enable_trimming();
	if ((use_stdio && !stdio_start(stop, error)) || !runtime_start(error)) {
		stdio_stop();
		return 0;
	}
	g_unix_signal_add(SIGTERM, on_signal, NULL);
	g_unix_signal_add(SIGINT, on_signal, NULL);
	if (open_port(host, (int)port, &server, error))
		while (!stopping)
			g_main_context_iteration(NULL, TRUE);
	stdio_stop();
	g_clear_pointer(&server, box_http_stop);
	runtime_stop();
	if (fault)
		g_propagate_prefixed_error(error, fault, "closed the connection on standard input: ");
	return 0;
}

const struct box_command langbot_serve_command = {
	.name = "langbot serve",
	.summary = "Be the Box Runtime of a LangBot",
	.options = { serve_options, box_checkpoint_options },
	.run = run_serve,
};
