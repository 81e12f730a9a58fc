/* Which of the host's paths a server will find in its sandbox. Paths are absolute and normalised. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* True of the host backend, which has no mounts. */
bool mounts_are_absent(const struct box_spec *spec);

/* False where an image brings its own programs, and the host's would not run. */
bool mounts_show_system(const struct box_spec *spec);

/* Whether the system's directories, the program's toolchain, a mount or the workspace has that place. */
bool mounts_cover(const struct box_spec *spec, const char *inside);

/* Mounts a path read-only at its own place, unless that is covered. */
bool mounts_add(struct box_spec *spec, const char *path, GError **error);

/* What to do about a host's path that the server will not find as it is `written`. */
char *mounts_advice(const struct box_spec *spec, const char *path, const char *written);

/* Says which of a server's arguments and variables name something on the host that is missing inside; or NULL. */
char *mounts_explain(const struct box_spec *spec, const struct box_launch *launch, const json_t *server);
