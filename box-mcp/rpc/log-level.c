#include "box-mcp/rpc/log-level.h"

#include "common/base/json.h"

static const char *const names[LEVEL_NONE + 1] = {
	"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency",
};

int level_from_name(const char *name)
{
	int level = 0;

	while (level < LEVEL_NONE && g_strcmp0(name, names[level]) != 0)
		level++;
	return level;
}

const char *level_name(int level)
{
	return names[level];
}

bool level_admits(int level, const json_t *params)
{
	int severity = level_from_name(box_json_string(params, "level"));

	return severity >= level && severity != LEVEL_NONE;
}
