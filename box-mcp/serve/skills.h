/* The bound skills: through the skills extension, with their files as resources. */
#pragma once

#include "box-mcp/serve/request.h"

/* A text that changes when a name or a description does. */
char *skills_catalogue(void);

void skills_list(struct request *request);
void skills_get(struct request *request);
void skills_list_resources(struct request *request);
void skills_list_templates(struct request *request);
void skills_read_resource(struct request *request);
