/* The added servers' tools, offered as NAME__TOOL. */
#pragma once

#include "box-mcp/serve/request.h"

/* Asks every server for its tools, and calls `listed` once each has answered or had its time. */
void hosted_tools_refresh(struct request *request, void (*listed)(struct request *request));
void hosted_tools_append(json_t *tools);
/* Returns false, and leaves the request alone, if the name is of no server. */
bool hosted_tools_call(struct request *request, const char *name);
void hosted_tools_stop(void);
