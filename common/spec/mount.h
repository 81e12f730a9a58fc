/* Which of the host's paths a sandbox may be given, and where. A refusal is BOX_BAD_MOUNT. */
#pragma once

#include "common/spec/spec.h"

/*
 * Checks one mount for `spec` and returns it in canonical form, without adding it. A NULL target means the source's
 * own path. A profile that is locked read-only makes it read-only, with a warning.
 */
struct box_mount *box_mount_check(const struct box_spec *spec, const char *source, const char *target, bool writable,
				  GError **error);

/* The same from SOURCE[:TARGET[:ro|rw]]. */
struct box_mount *box_mount_parse(const struct box_spec *spec, const char *text, GError **error);

/* Checks a directory that must exist as a workspace. Returns its path with symlinks resolved. */
char *box_mount_check_workspace(const char *path, GError **error);

/* The same for the tenant's own workspace, which is created if it is missing. The tenant may be NULL. */
char *box_mount_default_workspace(const char *tenant, GError **error);

/*
 * The same for any absolute, normalised path, which is also created if it is missing. Root gives each new directory
 * its parent's owner.
 */
char *box_mount_make_workspace(const char *path, const char *tenant, GError **error);

/*
 * Gives the spec a copy of a checked workspace, or none, and decides its kind: any that is not beneath
 * box.local.host_root is a project. LangBot's server does not come this way, since all that it names are box's own.
 */
void box_spec_set_workspace(struct box_spec *spec, const char *resolved);

/*
 * Fails if `path` came to be `resolved` by a symlink that leads out of the workspace, which is resolved too, or NULL.
 * box_mount_check does this for the spec's workspace.
 */
bool box_mount_check_route(const char *path, const char *resolved, const char *workspace, GError **error);

/* Checks a place inside the sandbox, and returns it normalised. */
char *box_mount_check_target(const struct box_spec *spec, const char *target, GError **error);

/* Opens a directory, made with its parents if missing, by a path without symlinks. Root gives each new one its parent's
 * owner. Leaves the cause in errno. */
int box_make_like_parent(const char *path);

/* Resolves the symlinks in as much of an absolute, normalised path as exists. */
char *box_resolve_existing(const char *path);

/* Fails if something other than a directory, such as a symlink, is at .skills in a workspace. */
bool box_check_skills_mount_point(const char *workspace, GError **error);
