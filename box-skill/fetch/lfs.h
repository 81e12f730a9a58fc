/* Git LFS's batch API, and its "basic" transfer. */
#pragma once

#include "common/base/error.h"

/* Downloads one object of a GitHub repository. The caller checks its digest. */
bool lfs_download(const char *repository, const char *oid, gint64 size, GError **error);
