/*
 * What a container sees of the host. The engine cannot add a mount to a running one, so a session gets staging
 * directories, mounted read-only, into which skills and LangBot's artifacts are copied.
 */
#pragma once

#include "common/spec/spec.h"

#include <sys/types.h>

struct owner {
	uid_t uid;
	gid_t gid;
};

/*
 * Sets the mounts in a container's HostConfig. Unless the engine sees the scratch directory, what would be
 * there is in memory instead, and there are no staging directories.
 */
bool mounts_plan(json_t *host_config, struct owner owner, bool sees_scratch, bool mounts_init, GError **error);

/* As in struct provider_operations. */
bool mounts_add(const struct box_mount *mount, GError **error);
bool mounts_refresh(GError **error);
