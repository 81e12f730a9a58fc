/*
 * The server's log messages. They name no request, and may tell of any client's, so one is passed on only where there
 * is no sign that it could be another's.
 */
#pragma once

#include "common/client/link.h"

/* For a call that is about to be sent: notes whose it is and its level, and leaves the params fit for the server. */
void messages_call_begins(gint64 id, struct box_link *link, const char *method, json_t *params);
/* The server may go on with one that was cancelled. This does nothing for a link without a call. */
void messages_call_ends(const struct box_link *link, bool cancelled);

void messages_take(const json_t *params);
