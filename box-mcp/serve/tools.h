/* The tools on offer: box's own, and those of the added servers as NAME__TOOL. */
#pragma once

#include "box-mcp/serve/request.h"

bool tools_start(GError **error);
void tools_list(struct request *request);
void tools_call(struct request *request);
