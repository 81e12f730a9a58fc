/* What each backend can do. Code outside a backend's folder asks this table, and never looks at the name. */
#pragma once

#include "common/settings/profile.h"

struct box_abilities {
	const char *name;
	bool automatic;        /* "local" may choose it */
	bool isolates;         /* else commands see all of this machine, at its own paths */
	bool live_mounts;      /* mounts are this machine's files, and not copies of them */
	bool uses_image;       /* its programs are always an image's, which it gets by itself */
	bool mounts_image;     /* they are this machine's, or those of an image in box's store */
	bool has_limits;       /* it can cap memory, CPUs or processes; a started sandbox says which it does */
	bool own_size;         /* a template, and not the spec, has the last word on memory and CPUs */
	bool cluster;          /* box logs in to it with the caller's kubeconfig */
	unsigned int networks; /* 1 << each enum box_network that it accepts */
};

/* Ends with a row that has no name. */
extern const struct box_abilities box_backends[];

/* NULL for "local" and for an unknown name. */
const struct box_abilities *box_backend_find(const char *name);

/* Whether a name leaves the choice to box. */
bool box_backend_is_choice(const char *name);

/* Whether a request for `name` is met by the backend `running`. */
bool box_backend_stands_for(const char *name, const char *running);

/* Whether an engine comes first for an image, which may be NULL: it does if box's store lacks it. */
bool box_backend_prefers_engine(const char *private_path, const char *image);

/* The backend that a name stands for at the given turn, from 0, of trying them; NULL after the last. */
const struct box_abilities *box_backend_candidate(const char *name, bool engine_first, int turn);

/* Whether a sandbox has an image's programs, and not this machine's. */
bool box_backend_runs_image(const char *name, bool has_image);
