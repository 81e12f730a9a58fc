/* One sandbox, as the keeper, its backend and the limits share it. */
#pragma once

#include "common/images/image.h"
#include "common/spec/abilities.h"
#include "common/spec/spec.h"

#include <sys/types.h>

#define NO_OVERLAY_PROBLEM "each start copies the image, which is slow, because "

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
	int stream;            /* a stream socket */
	pid_t pid;             /* the process on this machine that holds the other end; else 0 */
	pid_t init;            /* box-init, if it can be seen here; else 0. Without a helper, sandbox_start sets it. */
	struct limits *limits; /* NULL where the keeper imposes none */
	void *state;           /* the backend's own */

	struct box_image *image; /* held, if its root is an image from box's store; else NULL */
	/*
	 * Why the quick way to a root failed; else NULL. Start is then called once more, and takes the slow way: a flat
	 * copy of an image in place of an overlay, or, without an image, a cache of /etc that is checked before use.
	 */
	GError *setback;

	/* Set by stop, if changes to files may not have reached this machine. */
	GError *unsaved;
};
