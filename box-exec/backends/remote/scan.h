/* Finding out what each side has. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* From path to struct stamp. */
GHashTable *scan_host(const struct mirror *mirror, GError **error);

/* Brings mirror->remote up to date. */
bool scan_remote(struct mirror *mirror, GError **error);
