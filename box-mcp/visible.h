/* Which of the host's paths a server will find in its sandbox. Paths are absolute and normalised. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* True of the host backend, which has no mounts. */
bool visible_everything(const struct box_spec *spec);

/* False where an image brings its own programs, and the host's would not run. */
bool visible_system(const struct box_spec *spec);

/* The innermost mount that holds a path as seen inside, or NULL. */
const struct box_mount *visible_mount(const struct box_spec *spec, const char *inside);

/* Whether the system's directories, a mount or the workspace has that place. */
bool visible_covers(const struct box_spec *spec, const char *inside);

/* Where the host has what is at a path inside, supposing that an uncovered one were mounted at its own place. */
char *visible_host_path(const struct box_spec *spec, const char *inside);

/* Mounts a path read-only at its own place, unless that is covered. */
bool visible_add(struct box_spec *spec, const char *path, GError **error);

/* What to do about a host's path that the server will not find as it is `written`. */
char *visible_advice(const struct box_spec *spec, const char *path, const char *written);

/* Says which arguments name something on the host, from `directory`, that is missing inside; or returns NULL. */
char *visible_explain_arguments(const struct box_spec *spec, const struct box_launch *launch, const char *directory);
