/*
 * Protected paths: host paths that no command and no file tool may change, wherever a writable mount shows them.
 * A spec lists them. A backend holds them with guards, which are mounts of a path upon itself: a read-only one on the
 * path, and a writable one on each directory on the way to it, since a mount point cannot be renamed or removed.
 */
#pragma once

#include "common/spec/spec.h"

/*
 * The guards that the spec needs now, as struct box_mount, deepest target first; usually none. NULL, with
 * BOX_BAD_MOUNT, if a path cannot be held. With `make`, missing directories are made.
 */
GPtrArray *box_protect_plan(const struct box_spec *spec, bool make, GError **error);

enum box_guards {
	BOX_GUARDS_OWN = 1,     /* for box's own files, and for read-only mounts */
	BOX_GUARDS_ASKED = 2,   /* for --protect */
	BOX_GUARDS_PROJECT = 4, /* for what common/spec/autorun.h finds */
	BOX_GUARDS_ALL = 7,
};

/* The same for some of enum box_guards, without making anything. */
GPtrArray *box_protect_plan_part(const struct box_spec *spec, unsigned int parts, GError **error);

/* Whether a command could change a host path, which has no symlink in it, were it not for a project's own guards. */
bool box_protect_is_exposed(const struct box_spec *spec, const char *path);

/* Fails if a value of --protect names nothing. One in the config need not, since that is for every workspace. */
bool box_protect_check_named(const struct box_spec *spec, char *const *names, GError **error);

/* For a spec that is whole: fails if it has a path that cannot be held, and puts what it makes writable on record. */
bool box_protect_admit(const struct box_spec *spec, GError **error);

/* For a backend that has no guards, and copies changes back: fails if a path of box's own is in reach. */
bool box_protect_check_unreachable(const struct box_spec *spec, GError **error);

/* Fails if a path in the sandbox, which has no symlink in it, is protected. */
bool box_protect_check_write(const struct box_spec *spec, const char *target, GError **error);
