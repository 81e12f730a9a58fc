/*
 * Putting a skill's Python environment before a command. It is done here because only the keeper is sure to know the
 * session's mounts and network. common/skills/python-env.sh does the work, inside the sandbox.
 */
#pragma once

#include "common/spec/launch.h"

#include <jansson.h>

/*
 * Gives a command the Python of the skills that it mentions, and of those `named`, and lets it import from the shared
 * environments of all that are mounted. It never keeps the command from running.
 */
void python_prepare(struct box_launch *launch, const json_t *named);
