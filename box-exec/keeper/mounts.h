/* Bringing a running session's mounts into line with a request. */
#pragma once

#include "common/spec/spec.h"

/* Appends what to give the backend's add_mount, as struct box_mount. `only_these_skills` withdraws the others. */
void mounts_plan(const struct box_spec *wanted, bool only_these_skills, GQueue *changes);

/* Notes a change that the backend has made. */
bool mounts_commit(const struct box_mount *change, GError **error);
