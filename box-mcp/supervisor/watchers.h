/* The clients that stay connected to hear what the server says unasked. */
#pragma once

#include "common/client/link.h"

/* Takes over a "watch" request, in place of the last on that link. */
void watchers_take(struct box_link *link, json_t *request);
/* This does nothing for a link that is no watcher's. */
void watchers_remove(struct box_link *link);
void watchers_server_started(void);

/* The params may be NULL. */
void watchers_tell(const char *method, json_t *params);
