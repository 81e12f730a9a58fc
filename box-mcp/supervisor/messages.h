/*
 * The server's log messages. They name no request, and may tell of any client's, so one is passed on only where there
 * is no sign that it could be another's.
 */
#pragma once

#include "box-mcp/supervisor/clients.h"

/* For a call that is about to be sent: notes whose it is and its level, and leaves the params fit for the server. */
void messages_note_call(struct client *client, const char *method, json_t *params);

/* The server may go on with a call that was cancelled. */
void messages_note_cancelled(const struct client *client);
/* And it may tell of a subscription that box has made or ended for someone. */
void messages_note_subscription(void);

/* Has a server of the older era, whose one level is for all, send at least this much. */
void messages_want(int level);
void messages_forget_level(void);

void messages_take(json_t *params);
