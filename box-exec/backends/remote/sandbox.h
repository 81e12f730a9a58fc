/* What a provider tells the shared code about its sandbox. */
#pragma once

#include "common/base/error.h"

struct remote_sandbox {
	const char *name; /* in messages: "E2B", "the pod" */
	int lease_sec;    /* box-init's. box tries for as long to get through again. */
	guint32 uid, gid; /* of the user whom commands run as */
	bool lingers;     /* its removal returns before its processes have ended */
	/*
	 * Runs box-init in the sandbox once more, with these arguments, and returns a socket that is joined to its
	 * stdin and stdout, or -1. The socket is to end when the connection does, and the reverse. It is called from
	 * a thread of its own: at the start, and after each break. The first call's failure is final, and so is any
	 * with BOX_SESSION_LOST, which says that the sandbox is gone.
	 */
	int (*connect)(const char *const *arguments, GError **error);
};
