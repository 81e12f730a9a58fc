/* box mcp prune */
#include "box-mcp/cli/commands.h"
#include "box-mcp/servers/caches.h"
#include "common/base/json.h"
#include "common/options/flag-values.h"

#include <stdio.h>

enum {
	MAX_DAYS = 36500
};

static char *days_flag;

static const GOptionEntry prune_options[] = {
	BOX_VALUE("days", 0, &days_flag, "N", "how long a cache must have been unused; by default 30"),
	G_OPTION_ENTRY_NULL,
};

static int run_prune(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	double days = CACHES_UNUSED_DAYS;

	if (days_flag && !box_parse_real("--days", days_flag, 0, MAX_DAYS, &days, error))
		return 0;
	json_auto_t *removed = caches_prune(days, flags->tenant, error);

	if (removed && flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "removed", removed));
	for (size_t i = 0; !flags->json && i < json_array_size(removed); i++)
		printf("removed %s\n", json_string_value(json_array_get(removed, i)));
	return 0;
}

const struct box_command mcp_prune_command = {
	.name = "mcp prune",
	.summary = "Delete the caches of servers that are gone or long unused",
	.options = { prune_options },
	.run = run_prune,
};
