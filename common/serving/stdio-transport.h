/* Standard input and output as a server's connection, written from the default main loop without blocking. */
#pragma once

#include "common/base/error.h"

/*
 * Moves the two aside, so that no program that the server starts can read them, write to them or hold them open.
 * `drained` is called when a backlog has been written; `broken` when the reader has gone, also from box_pipes_send.
 */
bool box_pipes_take(void (*drained)(void), void (*broken)(void), GError **error);
int box_pipes_input(void);

/* Takes over the text. */
void box_pipes_send(GString *text);
size_t box_pipes_backlog(void);

/* Drops the backlog, and gives standard output back. */
void box_pipes_release(void);
