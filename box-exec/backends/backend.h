/*
 * A backend gets box-init running in isolation and hands back its stream. box-init reads frames on descriptor 0 and
 * writes them on descriptor 1; its own environment is the one that commands start from.
 */
#pragma once

#include "box-exec/limits/limits.h"
#include "box-exec/network/listeners.h"
#include "box-exec/sandbox.h"
#include "common/spec/launch.h"

/* Called from the main loop, with NULL if all is well. */
typedef void backend_answer(const GError *error);

struct backend {
	const char *name;   /* that of its row in box_backends */
	const char *helper; /* see provider.h */
	/* Its sandboxes are on a network, from which box-init keeps commands: see box-exec/init/wall.h. */
	bool shares_network;
	/* Starts box-init, with the spec's mounts. On failure, the error's hint is the fix; stop is called even then.
	 */
	bool (*start)(struct sandbox *sandbox, GError **error);
	/*
	 * Adds a mount while commands run. The keeper then adds it to the spec. Only a skill mount replaces one, and
	 * with an empty source withdraws it.
	 */
	bool (*add_mount)(struct sandbox *sandbox, const struct box_mount *mount, GError **error);
	/*
	 * Called after start, before any command, if the sandbox has a proxy: makes that one's sockets inside.
	 * NULL if the backend enforces a list itself, accepts none, or has `shares_network`.
	 */
	bool (*listen_for_proxy)(struct sandbox *sandbox, struct listeners *listeners, GError **error);
	/* May be NULL. Adapts a command, or refuses it, just before it starts. */
	bool (*prepare)(struct sandbox *sandbox, struct box_launch *launch, GError **error);
	/*
	 * May be NULL. A backend that has this only sends a question in add_mount and prepare, since its answer may be
	 * slow. This follows each such call, and `answer` then gets the outcome, unless stop comes first.
	 */
	void (*await)(struct sandbox *sandbox, backend_answer *answer);
	/*
	 * Sets the boolean "isolated", and adds to "unenforced", "stand_ins", "limits" and "warnings" as
	 * limits_describe does. "unenforced" may also name "network", "filesystem" and "read_only".
	 */
	void (*describe)(const struct sandbox *sandbox, json_t *description);
	/* May be NULL. The stream has ended unasked: sets *error if it knows why. */
	void (*explain_loss)(struct sandbox *sandbox, GError **error);
	/* Ends the sandbox's processes, reaps `pid`, and frees `state`. The keeper has closed the stream. */
	void (*stop)(struct sandbox *sandbox);
};

extern const struct backend native_backend, docker_backend, nsjail_backend, e2b_backend, kubernetes_backend,
	host_backend;
