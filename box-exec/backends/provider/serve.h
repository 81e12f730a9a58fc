/*
 * The helper's side of box-exec/backends/provider/backend.h.
 *
 * Descriptors 0 and 1 are one socket, on which the helper relays box-init's frames, from READY on.
 * Shutting it down tells the keeper that the sandbox is gone. Descriptor 3 carries requests, one at a time, each named
 * by its "op" after a member of struct provider_operations. The keeper reads no frames while it waits for the start,
 * whose reply must never wait for a write to descriptor 1. It gives up on a helper that says nothing for two minutes.
 *
 * The helper has the keeper's environment, with TERM, INT and HUP blocked and PIPE ignored. What ends it is the end of
 * descriptor 3, which also comes when the keeper is killed: it then removes what it made, and exits.
 */
#pragma once

#include "common/spec/spec.h"

enum {
	PROVIDER_CONTROL = 3
};

struct provider {
	struct box_spec *spec; /* with `settings`; its mounts are kept up to date */
	char *id;              /* letters and digits, never used again */
	char *scratch_path;    /* an empty, private directory, which the keeper removes after the helper's exit */
	/* What backend.h's `describe` gives: its members are there, for start and add_mount to fill in. */
	json_t *description;
	pid_t init; /* start may set it: sandbox.h's `init` */
};

/* Set before `start` is called. */
extern struct provider provider;

struct provider_operations {
	/*
	 * Only BOX_BACKEND_UNAVAILABLE lets "local" go on to another backend. If spec->trial forbids what it would
	 * take, it checks all that is free and then fails with BOX_NOT_TRIED.
	 */
	bool (*start)(GError **error);
	/* As in backend.h. On success the mount is then set in provider.spec, or with an empty source removed. */
	bool (*add_mount)(const struct box_mount *mount, GError **error);
	/* May be NULL. Starts `box-init --listen` with these places, and does not wait for it. */
	bool (*listen)(const json_t *places, GError **error);
	/* May be NULL. Called before each SPAWN frame is sent; a failure refuses the command. */
	bool (*prepare)(GError **error);
	/* May be NULL. Called once the stream has ended unasked. Sets *error if it knows why. */
	void (*explain_loss)(GError **error);
};

/* Waits for one request and answers it. Returns false when the keeper has gone. It suits a loop, or a watch on 3. */
bool provider_serve(const struct provider_operations *operations);

/* During a request, and from its thread: one line of progress for a terminal, in place of the last. */
void provider_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* After the last request: why changes to files have not reached this machine. */
void provider_report_unsaved(const GError *error);

/* Whether the keeper has gone or given up, so that long work should stop. It does not block. */
bool provider_is_abandoned(void);

/* Adds to the description. */
void provider_set_limit(const char *limit, const char *means); /* NULL means: "none", and unenforced */
void provider_unenforced(const char *what);
void provider_warn(const char *problem, const char *fix);

/* Whether a keeper started this program. If not, it has said so on stderr, and main should return 2. */
bool provider_begin(const char *program);
/* Frees `provider`. */
void provider_end(void);
