/* Fetching the sandbox's changes. Of its tar, only the files and symlinks that were asked for are used. */
#pragma once

#include "box-exec/backends/e2b/sync-state.h"

/* Does as much as it can, and reports the first failure. Sets *touched if the host may have changed. */
bool pull_changes(struct mirror *mirror, bool *touched, GError **error);
