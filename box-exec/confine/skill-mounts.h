/*
 * Skills in a namespace sandbox. Their mount points are on a read-only tmpfs at .skills in the workspace, so
 * the host gets one empty directory however many there are. Removing that directory from outside detaches them all.
 */
#pragma once

#include "box-exec/sandbox.h"

/*
 * Makes each of the spec's skill mounts show what is at its source now, and nothing if that has gone. When they all
 * do, it costs a few system calls for each.
 */
bool skill_mounts_refresh(const struct sandbox *sandbox, GError **error);

/* Mounts one skill, in place of whatever is at its target. */
bool skill_mounts_add(const struct sandbox *sandbox, const struct box_mount *mount, GError **error);
