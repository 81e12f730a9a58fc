/*
 * A skill's shared Python environment, which `box skill setup` builds. It lies in the tenant's store, and is mounted
 * read-only beside the skill. The host never looks inside it: python-env.sh does that, in a sandbox.
 */
#pragma once

#include "common/skills/store.h"
#include "common/spec/spec.h"

/*
 * In a store; it has a directory for each skill, with the two entries below. The number is the version of the format.
 * What a build leaves must never be taken for a skill, so it lies deeper than the six levels that LangBot searches.
 */
#define BOX_ENVIRONMENTS BOX_STORE_PRIVATE "/environments/1/_/_"
#define BOX_ENVIRONMENT_VENV "venv"
#define BOX_ENVIRONMENT_RECORD "record.json"

/* The text of python-env.sh, and the variable in which it travels, so that a command's line numbers stay its own. */
extern const unsigned char box_python_env_script[];
#define BOX_PYTHON_ENV_VARIABLE "BOX_PYTHON_ENV_SCRIPT"
#define BOX_PYTHON_ENV_COMMAND "/bin/sh -c \"$" BOX_PYTHON_ENV_VARIABLE "\" box"

/* Where a sandbox sees the environment of the skill `name`. */
char *box_environment_target(const struct box_spec *spec, const char *name);

/* Whether the spec's backend can show an environment without uploading it. */
bool box_environment_is_shareable(const struct box_spec *spec);

/* Adds the mount of the skill's environment to the spec, if it has one. */
void box_environment_mount(struct box_spec *spec, const char *name);
