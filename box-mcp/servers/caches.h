/*
 * The servers' caches: `cache/NAME` for a hosted one, and `run-cache/HASH` for one of `box mcp run`. Beside each lies
 * NAME.used, out of the server's reach. Its time is that of the last start, and it is locked while the server runs.
 */
#pragma once

#include "common/base/error.h"

enum {
	CACHES_UNUSED_DAYS = 30
};

/* Makes the cache if need be, holds it until the process ends or holds another, and returns its path. */
char *caches_hold(const char *kind, const char *name, const char *tenant_flag, GError **error);

bool caches_forget(const char *name, const char *tenant_flag, GError **error);

/* Removes those that are not held, and whose server is gone or was not started for so many days. Returns their places.
 */
json_t *caches_prune(double days, const char *tenant_flag, GError **error);
