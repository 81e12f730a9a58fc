/* A session's workspace and mounts are the directories that it was given, whatever has become of their paths. */
#pragma once

#include "common/spec/spec.h"

/* Notes which directories the session's workspace and mounts are. Call it again when a mount has been added. */
void directories_hold(void);
/*
 * Fails if the workspace's path, or that of a mount that is `wanted`, now leads to another directory, and notes it
 * if one is at a new path. With `by_path`, for the file tools, so it is for each mount in the workspace.
 */
bool directories_follow(const struct box_spec *wanted, bool by_path, GError **error);
