/* The severities of log messages, and what a request says about its own. */
#pragma once

#include "box-mcp/rpc/rpc.h"

#define MCP_META_LOG_LEVEL MCP_META_PREFIX "logLevel"
/* Between box and a supervisor only: which client a call or a log message belongs to. */
#define MCP_META_LOG_OWNER "box/logOwner"

/* Higher is more severe. No message reaches LEVEL_NONE. */
enum {
	LEVEL_DEBUG,
	LEVEL_INFO,
	LEVEL_NONE = 8,
};

/* LEVEL_NONE for an unknown name, or NULL. */
int level_from_name(const char *name);
/* NULL for LEVEL_NONE. */
const char *level_name(int level);

/* Whether one who asked for `level` wants the message with these params. */
bool level_admits(int level, const json_t *params);
