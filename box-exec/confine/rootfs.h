/*
 * The file system of a namespace sandbox, planned by the keeper. Native's child builds and enters it; on nsjail, a
 * visit completes what nsjail has begun.
 */
#pragma once

#include "box-exec/confine/identity.h"
#include "box-exec/sandbox.h"

typedef struct rootfs Rootfs;

/* Lists the mounts. `unchecked_etc` is as for etc_cache_get. */
struct rootfs *rootfs_plan(const struct sandbox *sandbox, const struct identity *identity, int *unchecked_etc,
			   GError **error);

/*
 * One of these opens the mounts, and the other does nothing. Root's keeper has rights to them that the sandbox lacks.
 * An ordinary user needs a mount namespace of that user's own, which still shows the host.
 */
bool rootfs_open_as_root(struct rootfs *rootfs, GError **error);
bool rootfs_open_as_user(struct rootfs *rootfs, GError **error);

/* For root, opens the mounts and sends them to the child, which awaits them in rootfs_enter. */
bool rootfs_hand_over(struct rootfs *rootfs, int stream, GError **error);

/* Called in new user, mount and PID namespaces. Builds what needs nothing of the keeper's: the view, /dev and /proc. */
bool rootfs_begin(struct rootfs *rootfs, GError **error);

/*
 * Adds the planned mounts. Leaves the process in the new root, with the host's detached, and returns a descriptor from
 * which box-init can be run but never written; or -1.
 */
int rootfs_enter(struct rootfs *rootfs, int stream, GError **error);

/* box-init's path on the host; and, if the keeper is root, a descriptor as rootfs_enter gives, else -1. */
const char *rootfs_init_path(const struct rootfs *rootfs);
int rootfs_init_tree(const struct rootfs *rootfs);

/* Called with `root` as the root and working directory, which has /proc, /dev and the view. An image replaces it. */
bool rootfs_complete(struct rootfs *rootfs, int root, GError **error);

void rootfs_free(struct rootfs *rootfs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rootfs, rootfs_free)
