/* What the cluster lets box do in its namespace. */
#pragma once

#include "common/base/error.h"

struct kube_right {
	const char *verb, *resource; /* such as "create" and "pods/exec" */
	const char *group;           /* NULL for the core API */
};

/*
 * Asks about each right, up to one with no verb. Fails with BOX_BACKEND_UNAVAILABLE, naming all that are missing.
 * kube_stream_open needs both `get` and `create` on "pods/exec".
 */
bool kube_check_rights(const struct kube_right *rights, GError **error);
