/* What a hosted server's tools, prompts and resources are called on offer, so that no two servers' collide. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* SERVER__NAME if model APIs accept that; otherwise as much of it as they do, and a digest of the whole. */
char *names_offer(const char *server, const char *name);

/* Whether it may be such a shortened name of this server's. Only the server's list can say of what. */
bool names_may_be_short(const char *offered, const char *server);

/* The key in `servers` that a name on offer belongs to, or NULL. */
const char *names_find_server(json_t *servers, const char *offered);

/* box://SERVER/URI, for a template too. */
char *names_offer_uri(const char *server, const char *uri);

/* The server's own URI, within `offered`, and in *server its name, to be freed. NULL for any other URI, or none. */
const char *names_split_uri(const char *offered, char **server);
