/*
 * What a sandbox is to be shown of the caller's toolchains, as it travels in a request. Each member is an object:
 *
 *   "mounts"   for each path inside, [the host's path, its inode]; all are read-only
 *   "links"    for each path inside, where the symlink leads
 *   "texts"    for each path inside, the content of a file
 *   "env"      variables, which a command's own override
 *   "offline"  another plan, to be added if the sandbox has no network; with an allow-list, its mounts get overlays
 *   "program"  another plan, for the one program that is to run, whether or not the workspace is a project
 */
#pragma once

#include "common/spec/spec.h"

json_t *box_plan_new(void);

/* Sets a text in one of the members. A NULL value changes nothing. */
void box_plan_set(json_t *plan, const char *member, const char *key, const char *value);

/* Whether the system's directories, a mount or a link of the plan has that place. */
bool box_plan_covers(const json_t *plan, const char *path);

/* The spec's innermost mount that holds a path as seen inside, or NULL. */
const struct box_mount *box_mount_holding(const struct box_spec *spec, const char *inside);

/* The part of a path as seen inside that is beneath the workspace, by either of its names; or NULL. */
const char *box_in_workspace(const struct box_spec *spec, const char *inside);

/* Where the host has what is at a path inside, supposing that an uncovered one were shown at its own place. */
char *box_host_side(const struct box_spec *spec, const char *inside);

/*
 * Shows the parts of a directory at their own places, but for the secrets; both are as in struct box_toolchain.
 * Returns false if the directory is missing, or is none that a sandbox may be given.
 */
bool box_plan_show(json_t *plan, const struct box_spec *spec, const char *root, const char *parts, const char *secrets);

/* Shows one file or directory at `target`, likewise. */
bool box_plan_show_at(json_t *plan, const struct box_spec *spec, const char *path, const char *target);

/* A setting from the caller's environment, as a normalised absolute path; or NULL. */
char *box_path_from_variable(const char *name);

/* The text of a small regular file that is no symlink; or NULL. */
char *box_read_setting_file(const char *directory, const char *name);
