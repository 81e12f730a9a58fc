#include "box-exec/cli/advice.h"

char *advice_on_limit(const struct box_spec *spec, const char *limit)
{
	const struct box_profile *build = box_profile_find("build");
	bool is_pids = g_str_equal(limit, "pids");
	bool build_has_more =
		is_pids ? build->pids > spec->pids : g_str_equal(limit, "memory") && build->memory_mb > spec->memory_mb;

	return g_strconcat("--", limit, is_pids ? " N" : " MIB", build_has_more ? " or --profile build" : "",
			   spec->session && !spec->automatic ? ", in a new session" : "", NULL);
}
