/* What a skill needs of a sandbox, as far as its front matter and the text of its scripts say. Nothing is run. */
#pragma once

#include "common/skills/skill.h"

/*
 * The arguments of probe.sh: pairs of a kind ("program", "variable" or "node_module") and a name, each once; and then,
 * if there are any, "python" and the Python scripts. Programs of which any one will do are parted by "|".
 */
GPtrArray *needs_list(const struct box_skill *skill);
