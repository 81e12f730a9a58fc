#pragma once

#include "common/base/error.h"

#define COVERED_PROC_HINT \
	"the kernel refuses while parts of /proc are covered, as in a container: start that with " \
	"--security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (Podman)"

/* Turns a failed step of setting up namespaces into BOX_BACKEND_UNAVAILABLE, with the fix as its hint. Returns false.
 */
bool diagnose(GError **error);
