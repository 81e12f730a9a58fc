/* The keeper's side of --allow-host: it starts the proxy, and hears its decisions, which it distrusts. */
#pragma once

#include "box-exec/keeper/state.h"

/* All of these do nothing for a sandbox that has no proxy. */

bool network_start(GError **error);
void network_stop(void);
/* Gives a command the proxy variables. */
void network_prepare(struct box_launch *launch);
/* Catches up with what the proxy has reported. */
void network_take_decisions(void);
/* Warns if programs that ignore the proxy variables are not served in full. */
void network_describe(json_t *description);
/* Sets "refused_hosts" and, if there are any, the sentence "refusal". */
void network_describe_refusals(const struct command *command, json_t *result);
