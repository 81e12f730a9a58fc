/*
 * Trees: detached copies of the host's mounts, held by a descriptor, which get their flags before anyone can see them.
 * Closing a tree that was never attached makes the kernel wait for an RCU grace period.
 */
#pragma once

#include "box-exec/confine/identity.h"
#include "common/spec/spec.h"

#include <linux/mount.h>
#include <stdint.h>

#define TREE_WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define TREE_READ_ONLY (TREE_WRITABLE | MOUNT_ATTR_RDONLY)
#define TREE_DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)

/* Copies `path` with its submounts, all private and with these attributes. Returns -1 and leaves the cause in errno. */
int mount_tree_open(int directory, const char *path, uint64_t attributes);

/* The tree for a mount that the user asked for. If root asked, the sandbox takes the place of the source's owner. */
int mount_tree_open_mount(const struct box_mount *mount, const struct identity *identity, GError **error);

/* Id-maps a tree of root's files, so that they are the identity's. Leaves the cause in errno. */
bool mount_tree_give(int tree, const struct identity *identity);

/* Attaches a tree at a path that no command has had a say in. Leaves the cause in errno. */
bool mount_tree_move(int tree, int directory, const char *path);

/* Attaches a tree at mount->target, which is resolved inside `root`, and made if it is missing. */
bool mount_tree_attach(int tree, int root, const struct box_mount *mount, GError **error);

/* The id of the mount to whose top a path inside `root` leads. */
#define NO_MOUNT UINT64_MAX
uint64_t mount_tree_id_at(int root, const char *path);

/* Fails unless mount->target still leads to the tree that was attached there. */
bool mount_tree_check_place(int tree, int root, const struct box_mount *mount, GError **error);

/* An empty tmpfs of at most `size`, such as "64k". Returns -1 and leaves the cause in errno. */
int mount_tree_new_tmpfs(const char *size);

/* A writable copy of a sealed tmpfs, without its submounts, which commands never see. */
int mount_tree_open_unsealed(int sealed);

/* Unmounts lazily, following no symlink at the end of the path. Leaves the cause in errno. */
bool mount_tree_detach(const char *path);

/* Gives attributes to an attached mount and all beneath it. Leaves the cause in errno. */
bool mount_tree_restrict(const char *path, uint64_t attributes);

/* Makes one mount read-only, and not those beneath it. Leaves the cause in errno. */
bool mount_tree_seal(int tree);
