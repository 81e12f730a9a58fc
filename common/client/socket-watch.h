/*
 * A keeper or a supervisor can be found only by its socket's name in the runtime directory. This tells it when that
 * name no longer leads to it, so that it can end rather than run on unseen. A process has one such watch.
 */
#pragma once

/* `name` is in BOX_KEEPER_RUNTIME_DIRECTORY. `lost` is called once at most, from the main loop. Blocks SIGIO. */
void box_socket_watch_start(const char *name, void (*lost)(void));

/* Removes the name too, unless it is a successor's by now. Does nothing if no watch was started. */
void box_socket_watch_stop(void);
