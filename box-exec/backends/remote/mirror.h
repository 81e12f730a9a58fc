/* Keeps the sandbox's copies of the workspace and the mounts in step with the host. One thread at a time may use it. */
#pragma once

#include "box-exec/backends/remote/sandbox.h"
#include "common/spec/spec.h"

struct mirror;

/* Takes over the socket of LANE_FILES. Downloads wait in the directory `scratch`. */
struct mirror *mirror_new(const struct remote_sandbox *sandbox, int socket, const char *scratch, GError **error);
void mirror_free(struct mirror *mirror);

bool mirror_check_mount(const struct box_mount *mount, GError **error);

/* What a spec wants in the sandbox, as a copy for mirror_sync. An empty source stands for none on the host. */
GPtrArray *mirror_list_mounts(const struct box_spec *spec);

enum mirror_aim {
	/* Fetches first if there is anything to send, or box-init has reported changes. It is no error if that fails.
	 */
	MIRROR_SEND,
	MIRROR_FETCH, /* and then send */
	MIRROR_FETCH_ONLY,
};

/*
 * Lines for the user are added to `notes`. Changes to what `guards` (common/spec/protect.h) keep read-only are not
 * fetched.
 */
bool mirror_sync(struct mirror *mirror, const GPtrArray *mounts, const GPtrArray *guards, enum mirror_aim aim,
		 GString *notes, GError **error);
