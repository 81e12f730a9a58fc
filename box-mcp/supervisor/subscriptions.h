/* box's own subscriptions at the server, which stand for those of all its watchers. */
#pragma once

#include "common/base/error.h"

/* Brings the running server in line. `uris`, which this takes over, has them as keys; NULL if nobody watches. */
void subscriptions_set(json_t *uris);
/* Whether the server may now be logging a subscription that box has made or ended for someone. */
bool subscriptions_just_changed(void);
/* Has a server of the older era, whose one log level is for all, send at least this much. */
void subscriptions_want_level(int level);
/* The server is a new process, and has none. */
void subscriptions_forget(void);

/* For a client's "resources/subscribe": the response, or NULL if the server is to give it. */
const char *subscriptions_answer(const char *uri);
/* Whether the server has the subscriptions that were answered here. If not, `resume` is called when it has. */
bool subscriptions_settled(void (*resume)(void));

/* A request with a negative id, which is one of these, has been answered or cancelled. */
void subscriptions_ended(gint64 id);
/* Returns whether a notification is news for the watchers. */
bool subscriptions_take(const char *method, const json_t *params);
