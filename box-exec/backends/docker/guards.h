/* Protected paths in a container, whose mounts cannot change once it runs. */
#pragma once

#include "common/spec/spec.h"

/* Adds the guards that the spec needs to a container's binds, of struct box_mount, and remembers them. */
bool guards_plan(const struct box_spec *spec, GPtrArray *binds, GError **error);

/* Fails if the spec now needs another guard, or the host has replaced a file and so taken its guard away. */
bool guards_check(const struct box_spec *spec, GError **error);
