/* Removing what has no name and is used by no sandbox and no other command. */
#pragma once

#include "box-image/store/store.h"

struct garbage {
	int images, layers, images_in_use;
	gint64 bytes;
};

/* Without `everything`, what an unfinished pull has fetched stays for its next try. */
bool garbage_collect(struct store *store, bool everything, struct garbage *found, GError **error);
