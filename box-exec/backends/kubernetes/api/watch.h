/* Following objects as they change, with no polling. */
#pragma once

#include "common/base/error.h"

struct kube_watch {
	const char *path;     /* of a collection, such as kube_path("pods") */
	const char *selector; /* of fields, such as "metadata.name=box-1" */
	/*
	 * Gets each object as it is now, and again after each change; a state may come twice. `gone` comes with an
	 * object's last state, or with NULL whenever a fresh look finds no object at all. Returning false ends the
	 * watch.
	 */
	bool (*changed)(void *user, const json_t *object, bool gone);
	void *user;
	int patience_sec; /* 0 for no limit */
	const int *stop;  /* if given, a descriptor that ends it in place of kube_open's `cancel` */
};

/*
 * Blocks, and returns true once `changed` has ended it. It outlasts restarts of the API server. It fails with
 * BOX_TIMED_OUT, when it is cancelled, or as kube_call does when the server refuses. It needs `list` and `watch`.
 */
bool kube_watch(const struct kube_watch *watch, GError **error);
