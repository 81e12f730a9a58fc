/*
 * Joins a managed process's stdin and stdout to one WebSocket client at a time. The relay stays attached to the
 * process between clients, so that each gets whole messages only.
 */
#pragma once

#include "box-langbot/sessions/session.h"
#include "common/serving/http.h"

struct relay;

/* `ended` is called when the process has, with the keeper's result or else NULL. It may free the relay. */
struct relay *relay_new(const struct session *session, const char *process, void (*ended)(void *user, json_t *result),
			void *user, GError **error);
/* Disconnects its clients. */
void relay_free(struct relay *relay);

/* Accepts the WebSocket. It waits until the clients before it have left. */
void relay_add_client(struct relay *relay, struct box_http *http);
bool relay_has_client(const struct relay *relay);

/* The last of the lines on stdout that were not JSON-RPC. */
const GString *relay_noise(const struct relay *relay);

/*
 * Whether a process that has ended with this result failed before its first message. Its clients are then kept, and
 * once relay_explain_failure has been called each gets `cause` as the error for its first request.
 */
bool relay_is_failed_start(const struct relay *relay, const json_t *result);
void relay_explain_failure(struct relay *relay, const char *cause);
