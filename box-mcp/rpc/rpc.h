/* The parts of JSON-RPC and MCP that box needs both as a client and as a server. */
#pragma once

#include "box-mcp/rpc/text.h"
#include "common/base/error.h"
#include "common/serving/rpc-lines.h"

#include <jansson.h>

/* The modern era has no handshake: each request names its version. The legacy era starts with "initialize". */
#define MCP_MODERN_VERSION "2026-07-28"
#define MCP_LEGACY_VERSION "2025-11-25" /* the last of its era */

#define MCP_INPUT_REQUIRED "input_required"

#define MCP_META_PREFIX "io.modelcontextprotocol/"
#define MCP_META_CHECKPOINT "box/checkpoint"
#define MCP_META_CALLER "box/caller" /* for the supervisor: who can answer the server's questions */
#define MCP_META_VERSION MCP_META_PREFIX "protocolVersion"
#define MCP_META_CAPABILITIES MCP_META_PREFIX "clientCapabilities"
#define MCP_META_CLIENT_INFO MCP_META_PREFIX "clientInfo"
#define MCP_META_SERVER_INFO MCP_META_PREFIX "serverInfo"

enum {
	RPC_MAX_MESSAGE = BOX_MAX_RPC_LINE,
};

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_LEGACY_RESOURCE_NOT_FOUND = -32002,
	RPC_HEADER_MISMATCH = -32020,
	RPC_MISSING_CAPABILITY = -32021,
	RPC_UNSUPPORTED_VERSION = -32022,
};

/* These borrow the id, and take over the params, result or data. Params and data may be NULL; a NULL id is null. */
json_t *rpc_request(json_t *id, const char *method, json_t *params);
json_t *rpc_notification(const char *method, json_t *params);
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_error(json_t *id, enum rpc_code code, const char *message, json_t *data);

/* Those that box speaks, newest first, and then NULL. */
extern const char *const mcp_versions[];

/* Whether this is one of the legacy versions that box speaks. It may be NULL. */
bool mcp_is_legacy_version(const char *version);

/* The member of a result that holds the items, if the method gives a list in pages; else NULL. It may be NULL. */
const char *mcp_list_member(const char *method);

/* Whether a result, which may be NULL, holds the server's questions and not yet its answer. */
bool mcp_requires_input(const json_t *result);
/* Whether a tool, as it is listed, runs only as a task. */
bool mcp_needs_task(const json_t *tool);

/* box's name and version, as clientInfo or serverInfo. */
json_t *mcp_implementation(void);

/* A member of the "_meta" of params or of a result, borrowed; or NULL. */
json_t *mcp_meta(const json_t *object, const char *key);

/* Sets one, taking over the value. NULL removes it. */
void mcp_set_meta(json_t *object, const char *key, json_t *value);
