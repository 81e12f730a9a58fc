/* Which tools a client is offered: those that --tools names, or else all that stay within this server's rights. */
#pragma once

#include "common/spec/spec.h"

/*
 * `spec`, which this keeps, is the sandbox of box's own tools, and `tools` the values of --tools. --servers names tools
 * as well.
 */
bool offer_start(struct box_spec *spec, char *const *tools, bool names_servers, GError **error);

const struct box_spec *offer_sandbox(void);

/* The schemas of box's own tools that are on offer. */
json_t *offer_own_tools(void);

/* Whether --tools was given, so that nothing is withheld that the operator does not know of. */
bool offer_is_named(void);

/* These return why something is not offered, or NULL if it is. */
const char *offer_withholds_own(const char *tool);
/* With a NULL tool, whether all of the server's are withheld. */
const char *offer_withholds_hosted(const char *name, const json_t *server, const char *tool);
/* All of a server but its tools: resources, prompts and the like. Of --tools, only NAME__* offers them. */
const char *offer_withholds_rest(const char *name, const json_t *server);
