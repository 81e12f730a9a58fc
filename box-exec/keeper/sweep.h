/* Clearing up after killed keepers, and pruning the records of sessions. Both visit every sandbox. */
#pragma once

/* Call it once the sandbox has started. Among many sandboxes the sweep is put off, so that no start waits for it. */
void sweep_schedule(void);

/* Does a sweep that is still put off. Call it when no client is left. */
void sweep_finish(void);
