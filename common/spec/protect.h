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

/* For a spec that is whole: fails if it has a path that cannot be held, and puts what it makes writable on record. */
bool box_protect_admit(const struct box_spec *spec, GError **error);

/* For a backend that has no guards, and copies changes back: fails if a protected path is in reach. */
bool box_protect_check_unreachable(const struct box_spec *spec, GError **error);

/* Fails if a path in the sandbox, which has no symlink in it, is protected. */
bool box_protect_check_write(const struct box_spec *spec, const char *target, GError **error);
