/* The session's one pod in the cluster: making it, following it and deleting it. */
#pragma once

#include "common/base/error.h"

/* Returns it as the cluster has admitted it. From then on it is watched, and its end is told to remote_give_up. */
json_t *pod_create(const json_t *manifest, GError **error);

/* During the keeper's `start`. Fails, saying why, if the pod will not run. */
bool pod_await_running(GError **error);

/* From any thread: whether it is known to have ended. */
bool pod_is_over(void);

/* Sets *error to why the stream has ended. */
void pod_explain_loss(GError **error);

/* Once remote_cancel_fd is readable. It does nothing if no pod was asked for. */
void pod_delete(void);
