/* Finds a server's program on the host, and mounts what it needs to run, read-only. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/*
 * `search_path` and `directory` are the PATH and the working directory of whoever named the program; either may be
 * NULL. It rewrites the launch's program and PATH. One that is missing or hidden is BOX_PROGRAM_NOT_FOUND.
 */
bool program_provide(struct box_spec *spec, struct box_launch *launch, const char *search_path, const char *directory,
		     GError **error);
