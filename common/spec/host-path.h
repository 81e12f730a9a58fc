/*
 * A project also answers to its path on the host, which venvs, build caches and its owner's notes all hold. Where it
 * can be, that is a symlink to the workspace, so that whatever holds at one path holds at the other.
 */
#pragma once

#include "common/spec/spec.h"

/* The workspace's second path. NULL for box's own, and where a mount or the sandbox's own files have that place. */
const char *box_host_path(const struct box_spec *spec);

/* For a path at or beneath that one, the same place beneath the workspace's target; for any other, a copy. */
char *box_host_path_translate(const struct box_spec *spec, const char *path);

/* Gives each of `wanted`'s mounts beneath the host path of `sandbox` a twin at that place in the workspace. */
bool box_host_path_add_twins(const struct box_spec *sandbox, struct box_spec *wanted, GError **error);

/* Whether a mount's target is beneath the host path and has such a twin, which a backend mounts for both. */
bool box_host_path_has_twin(const struct box_spec *spec, const char *target);

/* Makes the symlink at `place`, beneath a directory that holds nothing of the user's. What is there already stays. */
bool box_host_path_link(const struct box_spec *spec, int directory, const char *place, GError **error);
