/* The audit log's lines for MCP calls. Arguments and results are passed over without being kept or parsed. */
#pragma once

#include "common/spec/spec.h"

/* One call. `tool` may be NULL, and `started` is from g_get_monotonic_time. */
json_t *box_mcp_call_fields(const char *server, const char *method, const char *tool, gint64 started,
			    const char *outcome);

/* ok, tool_error or failed. */
const char *box_mcp_outcome(const json_t *response);
const char *box_mcp_outcome_of_line(const char *line, size_t length);

/* Logs the calls that pass through a relay. It is NULL when the log is off, and the functions below accept that. */
struct box_mcp_tap *box_mcp_tap_new(const struct box_spec *spec, const char *server);

/* Each takes its stream in pieces of any size. */
void box_mcp_tap_to_server(struct box_mcp_tap *tap, const char *bytes, size_t length);
void box_mcp_tap_from_server(struct box_mcp_tap *tap, const char *bytes, size_t length);

/* The calls that still wait are logged as unanswered. */
void box_mcp_tap_free(struct box_mcp_tap *tap);
