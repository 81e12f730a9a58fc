/*
 * A sandbox on another machine: box-init's stream, which outlasts broken connections, and copies of the workspace and
 * the mounts, kept in step over that same stream. A provider only makes the sandbox, starts
 *
 *     box-init --remote LEASE_SEC [its usual arguments]
 *
 * in it, and says how to connect. That box-init needs no stdin or stdout, and may be PID 1. It exits once it has heard
 * nothing from box for LEASE_SEC. It must be able to write at each mount's target; a target may be a mount point.
 */
#pragma once

#include "box-exec/backends/provider/serve.h"
#include "box-exec/backends/remote/sandbox.h"

/*
 * For main, after provider_begin. Serves the keeper from the default main loop until it has gone, and then fetches the
 * last changes. Afterwards `connect` is no longer called, and the provider removes the sandbox.
 */
void remote_serve(const struct provider_operations *operations);

/* For `start`, before anything is made: whether the spec's mounts can be copied. */
bool remote_check(GError **error);

/* The last step of `start`: connects, sends the workspace, and relays frames from then on. It copies *sandbox. */
bool remote_start(const struct remote_sandbox *sandbox, GError **error);

/* Members of struct provider_operations. */
bool remote_add_mount(const struct box_mount *mount, GError **error);
bool remote_prepare(GError **error);

/* Becomes readable, for good, when the session is over: `connect` and the provider's other waits should then give up.
 */
int remote_cancel_fd(void);

/* From any thread: the provider has learnt that the sandbox is gone. The keeper then asks `explain_loss`. */
void remote_give_up(void);
