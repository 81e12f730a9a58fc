/*
 * A backend gets box-init running in isolation and hands back its stream. box-init reads frames on descriptor 0 and
 * writes them on descriptor 1; its own environment is the one that commands start from.
 */
#pragma once

#include "box-exec/limits/limits.h"
#include "common/spec/abilities.h"
#include "common/spec/launch.h"
#include "common/spec/spec.h"

struct sandbox {
	/* Set before start. */
	const struct backend *backend;
	const struct box_abilities *abilities;
	struct box_spec *spec;
	char *id;           /* letters and digits, never used again */
	char *scratch_path; /* an empty, private directory on disk, which is removed after stop */
	int scratch;
	/* May be NULL. Shows a line of progress, unless that is NULL. Returns false if nobody waits any more. */
	bool (*report)(const char *notice);
	json_t *passed_over; /* {"backend", "error", "hint"} for each that "local" tried in vain; may be NULL */

	/* Set by start. */
	int stream;               /* a stream socket */
	pid_t pid;                /* the process on this machine that holds the other end; else 0 */
	pid_t init_behind_helper; /* box-init, if `pid` is a helper that has found it on this machine; else 0 */
	struct limits *limits;    /* NULL where the keeper imposes none */
	void *state;              /* the backend's own */
};

struct backend {
	const char *name;   /* that of its row in box_backends */
	const char *helper; /* see provider.h */
	/* Starts box-init, with the spec's mounts. On failure, the error's hint is the fix; stop is called even then.
	 */
	bool (*start)(struct sandbox *sandbox, GError **error);
	/*
	 * Adds a mount while commands run. The keeper then adds it to the spec. Only a skill mount replaces one, and
	 * with an empty source withdraws it.
	 */
	bool (*add_mount)(struct sandbox *sandbox, const struct box_mount *mount, GError **error);
	/*
	 * Called after start, with an allow-list: returns the listener that the sandbox's PROXY_PORT leads to, or -1.
	 * NULL if the backend enforces a list itself, or accepts none.
	 */
	int (*listen_for_proxy)(const struct sandbox *sandbox, GError **error);
	/* May be NULL. Adapts a command, or refuses it, just before it starts. */
	bool (*prepare)(struct sandbox *sandbox, struct box_launch *launch, GError **error);
	/*
	 * Sets the boolean "isolated", and adds to "unenforced", "stand_ins", "limits" and "warnings" as
	 * limits_describe does. "unenforced" may also name "network", "filesystem" and "read_only".
	 */
	void (*describe)(const struct sandbox *sandbox, json_t *description);
	/* May be NULL. The stream has ended unasked: sets *error if it knows why. */
	void (*explain_loss)(struct sandbox *sandbox, GError **error);
	/* Ends the sandbox's processes, reaps `pid`, and frees `limits` and `state`. The keeper has closed the stream.
	 */
	void (*stop)(struct sandbox *sandbox);
};

extern const struct backend native_backend, docker_backend, nsjail_backend, e2b_backend, host_backend;
