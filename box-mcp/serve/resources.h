/* Resources: the skills' files, and the hosted servers' own. */
#pragma once

#include "box-mcp/serve/request.h"

void resources_list(struct request *request);
void resources_list_templates(struct request *request);
void resources_read(struct request *request);
/* Of a variable in a template. */
void resources_complete(struct request *request);
