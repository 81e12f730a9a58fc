/*
 * Finds the server's era. Silence on server/discover may mean an older server or a slow start, so "initialize" follows
 * down the same pipe, and the process is left running. Once that is sent its answer decides, because it ties a server
 * of both eras to the older.
 */
#pragma once

#include "common/base/error.h"

/* Calls take their ids from FIRST_CALL_ID on. */
enum {
	DISCOVER_ID = 1,
	INITIALIZE_ID,
	ROOTS_PING_ID,
	FIRST_CALL_ID
};

/* It ends in one of the two, unless it is cancelled. */
void handshake_begin(bool probe, void (*agreed)(const char *version), void (*failed)(const char *reason));
void handshake_take(gint64 id, const json_t *response);
void handshake_cancel(void);
/* Gives params the "_meta" that a version calls for, and no other version's. */
void handshake_stamp(json_t *params, const char *version);
