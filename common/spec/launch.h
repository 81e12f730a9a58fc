/* A command to start in a sandbox. Its strings are bytes, not text, so it travels as a SPAWN frame and not as JSON. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct box_launch {
	char **argv;   /* NULL when there is a script */
	char *script;  /* shell text, of any length */
	char **env;    /* KEY=VALUE, laid over the environment that the backend gave box-init */
	char *workdir; /* as seen inside; made if it is missing */
	bool bash;     /* runs the script, if the sandbox has it; the keeper sets this from the request */
	bool tty;
	guint16 rows, columns;
} BoxLaunch;

/*
 * The tag marks the command's processes; only the keeper gives one. Without one, the caller's TZ goes along unless the
 * launch has its own: the callers of one session may differ in it.
 */
GBytes *box_launch_encode(const struct box_launch *launch, guint64 tag);
bool box_launch_decode(const char *payload, size_t length, struct box_launch *launch);

void box_launch_clear(struct box_launch *launch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxLaunch, box_launch_clear)
