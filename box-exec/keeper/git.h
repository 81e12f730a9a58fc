/* Gives a project's sandbox what common/spec/git-access.h has found. */
#pragma once

#include "box-exec/sandbox.h"

/* Before the sandbox starts. */
bool git_add_mounts(struct box_spec *spec, GError **error);

/* Before its first command. */
bool git_write_config(const struct sandbox *sandbox, GError **error);
