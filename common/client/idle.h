/* A session's idleness, from outside its keeper. Neither function needs the main loop. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/*
 * The keeper of a session that box named sets this bit in its socket's mode, and keeps the socket's time of
 * modification at its last use. So one can be chosen to give way without waking them all.
 */
#define BOX_SOCKET_GIVES_WAY S_ISVTX

/* Counts as a use of the session, and waits for nothing. Returns whether the session is running. */
bool box_keep_awake(const char *tenant, const char *session);

/* Ends the session that has been idle for longest, of those that box named. Returns whether there was one. */
bool box_end_idlest_session(void);
