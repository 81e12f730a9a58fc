/* box mcp start, stop and logs. */
#include "box-mcp/cli/commands.h"
#include "box-mcp/client/hosted.h"
#include "box-mcp/servers/registry.h"
#include "common/base/json.h"

#include <stdio.h>

static gboolean all;

static int run_start(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *started = hosted_start(flags, arguments[0], error);

	if (started && flags->json)
		box_json_print(started);
	else if (started)
		printf("%s is running\n", arguments[0]);
	return 0;
}

const struct box_command mcp_start_command = {
	.name = "mcp start",
	.arguments = "NAME",
	.summary = "Start a server now, and wait until it answers",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_start,
};

static bool check_known(const char *name, const char *tenant_flag, GError **error)
{
	json_auto_t *server = registry_find(name, tenant_flag, error);

	return server != NULL;
}

/* A server can still be running after its entry has gone. */
static bool stop_each(const struct box_flags *flags, char **names, GError **error)
{
	for (; *names; names++)
		if (g_str_equal(hosted_state(flags, *names), "stopped") ? !check_known(*names, flags->tenant, error)
									: !hosted_stop(flags, *names, error))
			return false;
	return true;
}

static int run_stop(const struct box_flags *flags, char **arguments, GError **error)
{
	if (!all == !arguments[0])
		box_fail(error, BOX_USAGE, "`box mcp list` shows the names", "give either servers' names or --all");
	else if ((all ? hosted_stop_all(flags, error) : stop_each(flags, arguments, error)) && flags->json)
		box_json_print_new(json_pack("{sb}", "ok", true));
	return 0;
}

static const GOptionEntry stop_options[] = {
	BOX_FLAG("all", 0, &all, "stop every hosted server"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command mcp_stop_command = {
	.name = "mcp stop",
	.arguments = "NAME...",
	.summary = "Stop servers until they are next used",
	.options = { stop_options },
	.max_arguments = BOX_ANY_NUMBER,
	.run = run_stop,
};

static int run_logs(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autofree char *text = check_known(arguments[0], flags->tenant, error)
					? hosted_read_log(arguments[0], flags->tenant, error)
					: NULL;

	if (text && flags->json)
		box_json_print_new(json_pack("{sb ss ss}", "ok", true, "name", arguments[0], "log", text));
	else if (text)
		fputs(text, stdout);
	return 0;
}

const struct box_command mcp_logs_command = {
	.name = "mcp logs",
	.arguments = "NAME",
	.summary = "Show what a server has logged, and its starts and stops",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_logs,
};
