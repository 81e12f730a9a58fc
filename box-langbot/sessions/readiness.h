/*
 * Whether admission mode can keep its promises. A trial shows each of them, in a sandbox like a tenant's, and is
 * repeated often enough that a call seldom waits for it.
 */
#pragma once

#include "box-langbot/rpc/call.h"

/* Starts the trials. Returns true, and forgets what they have shown, if the settings are not those of the last call. */
bool readiness_follow_settings(void);
void readiness_stop(void);

/* If the last trial is too old to count, returns true and passes the call to `resume` after the next. */
bool readiness_await(struct call *call, void (*resume)(struct call *call));

/* The error names each check that failed, with its cause and its fix. */
bool readiness_check(GError **error);
/* LangBot's readiness object, with those as `reason`, and by check as `failures`. */
json_t *readiness_report(void);

/* Whether a sandbox, as its keeper describes it, is held by nsjail, cgroup v2 and a hard quota. */
bool readiness_check_sandbox(const json_t *description, GError **error);
