/* Threads for work on files, which would keep the main loop from every other tenant. */
#pragma once

#include <stdbool.h>

/* Each has threads of its own, so that no number of tenants' walks delays a probe. */
enum worker_lane {
	WORKER_PROBES,
	WORKER_WALKS,
};

/* `work` runs on a thread, so it must not read the config, which a client can change. `done` runs on the main loop. */
void worker_run(enum worker_lane lane, void (*work)(void *state), void (*done)(void *state), void *state);

/* Whether a `done` is still to come. */
bool workers_are_busy(void);
