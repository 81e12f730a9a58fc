/* The checkpoint that --checkpoint asks for before an action. box-checkpoint saves it. */
#pragma once

#include "common/base/child.h"
#include "common/spec/spec.h"

/*
 * Starts saving the spec's workspace, which needs no config. `finished` passes what it gets to box_checkpoint_id.
 * NULL, with an error, means that the action must not run.
 */
struct box_child *box_checkpoint_start(const struct box_spec *spec, box_child_finished *finished, void *user,
				       GError **error);

/* The checkpoint's id, or NULL if the action must not run. */
char *box_checkpoint_id(const json_t *output, const GError *failure, GError **error);

/* A warning about the store or what the checkpoint lacks, or NULL. Sockets and the like have no contents to lose. */
char *box_checkpoint_gaps(const json_t *output);

/* All of those, for a caller that can wait. */
char *box_checkpoint_save(const struct box_spec *spec, GError **error);
