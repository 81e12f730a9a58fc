/* Sending the host's changes. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* `host` is from scan_host. */
bool push_is_needed(const struct mirror *mirror, GHashTable *host);
bool push_changes(struct mirror *mirror, GHashTable *host, GError **error);
