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

/*
 * Sends the host's changes. The sandbox's are fetched first if there is anything to send, if box-init has reported any,
 * or if `fetch` insists; only in the last case is it an error that some of them could not be stored. Lines for the user
 * are added to `notes`. Changes to what `guards` (common/spec/protect.h) keep read-only are not fetched.
 */
bool mirror_sync(struct mirror *mirror, const GPtrArray *mounts, const GPtrArray *guards, bool fetch, GString *notes,
		 GError **error);
