/* What each client has asked to hear, and telling it that and no more. */
#pragma once

#include "box-mcp/serve/request.h"

/* A "subscriptions/listen" in the newer era. In the older it is a client, and outlasts its streams. */
struct listener {
	struct peer *peer; /* NULL while it has no stream */
	char *owner;       /* see listeners_owner; NULL in the newer era */
	json_t *stream_id; /* NULL in the older */
	unsigned lists;
	int log_level;
	json_t *uris; /* as keys, the way that box offers them */
};

/* It is the same for all of a client's requests, and no other client's. NULL where box cannot tell clients apart. */
char *listeners_owner(const struct peer *peer);

/* The older era's listener for this peer's client, made if need be. NULL if the peer has no owner. */
struct listener *listeners_client(const struct peer *peer);
struct listener *listeners_add(json_t *stream_id);
void listeners_remove(struct listener *listener);
/* Whether there is room for one more subscription among all. Those of the longest absent give way to `listener`. */
bool listeners_have_room(const struct listener *listener);
/* Returns whether one had this stream. */
bool listeners_lose_stream(const struct peer *peer);

/* Says in the params for a hosted server whose request it is, and which log messages it wants. */
void listeners_stamp(const struct request *request, json_t *params);

/* Of those with a stream: the server's own URIs that any wants, as keys; and the lowest level, or LEVEL_NONE. */
json_t *listeners_uris(const char *server);
int listeners_level(void);

void listeners_tell_change(unsigned list, const char *method);
/* The params are the server's. */
void listeners_tell_update(const char *server, json_t *params);
void listeners_tell_message(json_t *params);
