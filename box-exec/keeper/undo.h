/*
 * A mount can hold neither a name that does not exist nor a symlink. So where a command makes something that the
 * owner's git would obey (common/spec/autorun.h), the keeper renames it, and it puts back a symlink that was changed.
 */
#pragma once

#include <stdbool.h>

/* Before a command starts. If nothing can have run since the last check, what is there now is the owner's. */
void undo_begin(void);

/* Checks now. Returns what has been undone since the last call, as a sentence, or NULL. */
char *undo_check(void);

/* Once no process is left. */
void undo_end(void);

/* Does the last check of keepers that were killed. For this project that must come before anything is trusted. */
void undo_after_killed(bool everywhere);
