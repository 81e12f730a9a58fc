/* Images from files: an OCI layout or what `docker save` writes, as a directory or a tar, which may be compressed. */
#pragma once

#include "box-image/store/store.h"

/* `source` is a directory or an archive, which may be a pipe. `platform` may be NULL. Returns as record_image does. */
json_t *import_image(struct store *store, int source, const char *name, const char *platform, GError **error);
