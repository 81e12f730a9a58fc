/* What changes as a session is used: its record, its description and its idle timer. */
#pragma once

#include "common/base/error.h"

bool session_has_record(void);
/* Brings the record up to date, if there is one. */
bool session_save(GError **error);

/* Sets keeper.enforcement from what the backend says now. */
void session_describe_enforcement(void);

/* Notes a use, or that a command has started or finished, and sets the idle timer accordingly. */
void session_touch(void);
void session_stop_timer(void);
