/*
 * While commands run, a keeper holds a lock on a copy of its baseline, in baselines-1/HASH-OF-THE-WORKSPACE/ID among
 * box's private data. So one that is not locked is a killed keeper's, whose last check is still to be done.
 */
#pragma once

#include "box-exec/keeper/baseline.h"
#include "box-exec/sandbox.h"

/* A later call only notes that commands are still running. */
void saved_baseline_keep(const struct sandbox *sandbox, const struct baseline *baseline);
void saved_baseline_drop(void);

/* Does those checks for the spec's workspace, or for `all`. */
void saved_baselines_restore(const struct box_spec *spec, bool all, const struct baseline_check *check);
