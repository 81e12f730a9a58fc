/* The bound skills: through the skills extension, with their files as resources. */
#pragma once

#include "box-mcp/serve/request.h"

#define SKILLS_SCHEME "skill://"

/* A text that changes when a name or a description does. */
char *skills_catalogue(void);

void skills_list(struct request *request);
void skills_get(struct request *request);
void skills_read_resource(struct request *request);

/* The items for resources/list, and for resources/templates/list. */
json_t *skills_resources(void);
json_t *skills_templates(void);
