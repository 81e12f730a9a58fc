/* Runs box-init in the sandbox, and connects to it through envd. */
#pragma once

#include "box-exec/backends/e2b/envd.h"

enum {
	INIT_LEASE_SEC = 120
};

/* Uploads and starts it, and fills in envd's user. */
bool init_start(struct envd *envd, GError **error);

/* As `connect` in box-exec/backends/remote/sandbox.h. */
int init_connect(const struct envd *envd, const char *const *arguments, GError **error);

/* Waits for the connections' threads. The caller has closed their sockets and cancelled requests. */
void init_disconnect(void);
