/* A kubeconfig's `exec` plugin: a program of the user's that prints credentials. */
#pragma once

#include "common/base/error.h"

/*
 * Runs it, and returns the `status` of its ExecCredential, with the time at which that expires by g_get_real_time.
 * `authority` is the cluster's, as PEM, or NULL. It is killed when `cancel` becomes readable.
 */
json_t *plugin_run(const json_t *plugin, const json_t *cluster, const char *authority, int cancel, gint64 *expiry,
		   GError **error);

/* The same from what it printed. */
json_t *plugin_parse(const json_t *plugin, const GString *output, gint64 *expiry, GError **error);
