/* Fetching the sandbox's changes. Of what it sends, only the files and symlinks that were asked for are used. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* Does as much as it can, and reports the first failure. Sets *touched if the host may have changed. */
bool pull_changes(struct mirror *mirror, bool *touched, GError **error);
