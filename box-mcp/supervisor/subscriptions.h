/* box's own subscriptions at the server, which stand for those of all its watchers. */
#pragma once

#include "common/base/error.h"

/* Sends a request whose answer no client waits for, and returns its id, which is negative. Takes over the params. */
gint64 subscriptions_ask(const char *method, json_t *params);

/* Brings the running server in line. `uris`, which this takes over, has them as keys; NULL if nobody watches. */
void subscriptions_set(json_t *uris);
/* The server is a new process, and has none. */
void subscriptions_forget(void);

/* For a client's "resources/subscribe": the response, or NULL if the server is to give it. */
const char *subscriptions_answer(const char *uri);

/* A request of subscriptions_ask's has been answered or cancelled. */
void subscriptions_ended(gint64 id);
/* Returns whether a notification is news for the watchers. */
bool subscriptions_take(const char *method, const json_t *params);
