/* A session's socket. The keeper of a single command has none, and then all of these do nothing. */
#pragma once

#include <stdbool.h>

/* Looks for its descriptors, so it comes before anything else can take their numbers. */
void listener_adopt(void (*take)(int client, void *user));

/* Ends the keeper if the socket is removed. Returns whether there is one. */
bool listener_watch(void);
void listener_accept(void);
void listener_close(void);

/* Its name in the runtime directory while it is watched; else NULL. */
const char *listener_name(void);
