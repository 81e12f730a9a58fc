/*
 * Passes frames between the keeper and box-init, holding back each command's start and end until files are in step.
 * A line that is typed, or a call to a server, is like a command: it and its answer are held back too.
 */
#pragma once

#include "box-exec/backends/remote/mirror.h"

/* Takes over both streams, and serves them from the default main loop. The spec's mounts may change meanwhile. */
void bridge_start(int keeper, int init, struct mirror *mirror, const struct box_spec *spec, GString *notes);

enum bridge_state {
	BRIDGE_OPEN,
	BRIDGE_KEEPER_GONE,
	BRIDGE_SANDBOX_GONE,
};

enum bridge_state bridge_state(void);

/* Whether the sandbox may hold changes that have not been fetched. */
bool bridge_may_have_changes(void);

/* Once the sandbox has gone: waits for the end of its stream, and until the keeper has all the output in it. */
void bridge_pass_on_rest(void);

/* Waits for a round of synchronising that is under way, and closes the streams. */
void bridge_stop(void);
