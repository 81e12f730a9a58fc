/* box-init's way into a container, and its place among this machine's processes. */
#pragma once

#include "common/base/error.h"

#define INIT_DIRECTORY "/.box"
#define INIT_SCRATCH_NAME "init"

/*
 * Whether a copy in the scratch directory could be run. box's own file is never mounted, since the engine's host may
 * have another version at that path.
 */
bool init_can_be_mounted(void);
bool init_copy_to(int directory, GError **error);

/* The slower way, into a volume of a container that has not started. */
bool init_upload(const char *container, GError **error);

/* Its pid once it runs from the mounted copy; or 0 if /proc does not show it. */
pid_t init_find(const char *container);
