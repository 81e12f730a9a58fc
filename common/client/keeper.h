/* Finding and starting keepers. A session is its keeper, which listens on a socket in the runtime directory. */
#pragma once

#include "common/base/error.h"

/* `box-exec --keeper` finds these open. The keeper of a single command has only the first. */
enum {
	BOX_KEEPER_FIRST_CLIENT = 3,
	BOX_KEEPER_LISTENER,
	BOX_KEEPER_RUNTIME_DIRECTORY,
	BOX_KEEPER_OWNER,
};

/* From now on, the sessions that this process starts end with it. */
bool box_keeper_own_sessions(GError **error);

/* The same for another process, which holds the writing end of this pipe. */
void box_keeper_set_owner(int reading_end);

/* A session's socket, as a name in the runtime directory. */
char *box_keeper_socket_name(const char *tenant, const char *session);

/* The sockets in the runtime directory. Those of killed keepers are among them. */
GPtrArray *box_keeper_list_sockets(GError **error);
void box_keeper_remove_dead_sockets(void);

/* Corrects the size of the crowd, which otherwise only grows until it reaches the limit. */
void box_keeper_count_sessions(void);

/* Returns a connection, or -1. A session that is not running is BOX_SESSION_NOT_FOUND. */
int box_keeper_connect(const char *socket_name, GError **error);

/*
 * The same, but first starts a keeper if none is running, or else the program `argv`. That finds the first three
 * descriptors above open. Its socket's name must not end in ".sock", which marks a session.
 */
int box_connect_or_spawn(const char *socket_name, const char *const *argv, GError **error);

/*
 * Starts a keeper for one command. A caller that has `keeper_main` linked in, and has not used GLib's main loop yet,
 * saves an exec by passing it.
 */
int box_keeper_start_single(int (*keeper_main)(void), GError **error);
