/*
 * Runs one of box's programs from the default main loop: JSON in, JSON out. Its stderr is this process's, and it gets
 * SIGTERM when this process ends.
 */
#pragma once

#include "common/base/error.h"

struct box_child;

struct box_child_request {
	const char *program;    /* for box_program_path */
	char *const *arguments; /* those after argv[0], then NULL */
	char *const *env;       /* NULL for this process's */
	const json_t *input;    /* for its stdin */
	const int *descriptor;  /* becomes its descriptor 3, unless NULL; it inherits no other */
	size_t max_output;
};

/*
 * Gets the object that the program printed, even if that says "ok": false, or else an error. Both are borrowed. The
 * child is freed by then.
 */
typedef void box_child_finished(void *user, json_t *output, const GError *error);

/* Nothing in the request is needed after this returns. */
struct box_child *box_child_start(const struct box_child_request *request, box_child_finished *finished, void *user,
				  GError **error);

/* Sends the program SIGTERM. `finished` is not called, and the child must not be used again. */
void box_child_cancel(struct box_child *child);

/* A file in memory that holds the JSON, to be a program's stdin; or -1, with errno. */
int box_child_input(const json_t *input);
