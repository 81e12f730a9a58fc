/*
 * Putting a skill's Python environment before a command. It is done here because only the keeper is sure to know the
 * session's mounts and network. python-env.sh does the work, inside the sandbox.
 */
#pragma once

#include "common/spec/launch.h"

#include <jansson.h>

/* Gives a command the Python environments of the skills that it mentions, and of those `named`. */
void python_prepare(struct box_launch *launch, const json_t *named);
