/* Carries out a plan in the workspace, by descriptors and never through a symlink. */
#pragma once

#include "box-checkpoint/restore/plan.h"

/*
 * A step that fails adds to the plan's failures, and the others are still taken. Root acts as the
 * workspace's owner. With `old_times`, what was deleted comes back with the time that it had; so does compiled code
 * always. All else gets the present.
 */
bool apply_plan(struct store *store, struct plan *plan, bool old_times, GError **error);
