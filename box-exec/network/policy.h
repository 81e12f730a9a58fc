/* What a sandbox may reach. Nothing here resolves a name or connects. */
#pragma once

#include "common/settings/hosts.h"

/* Takes the settings of box-exec/network/contract.h. Call it before the proxy is confined. */
bool policy_load(const json_t *settings, GError **error);

bool policy_is_public(void);
char *const *policy_rules(void);

/* Whether a rule names this host and port. */
bool policy_lists(const struct box_endpoint *endpoint);

/* Whether a rule names this host, on any port. */
bool policy_lists_name(const char *name);

/* Whether the host may be looked up. If so, its addresses decide. */
bool policy_considers(const struct box_endpoint *endpoint);

/* Whether this address of such a host may be connected to. */
bool policy_admits(const struct box_endpoint *endpoint, const struct box_endpoint *address);
