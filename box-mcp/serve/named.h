/* Requests for what a hosted server offers by name: its tools and its prompts. */
#pragma once

#include "box-mcp/serve/request.h"

void named_call_tool(struct request *request);
void named_list_prompts(struct request *request);
void named_get_prompt(struct request *request);
/* Of an argument of a prompt's. */
void named_complete(struct request *request);
