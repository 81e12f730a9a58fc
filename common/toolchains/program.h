/* Finds what one program needs of the host in order to run, such as an MCP server's. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"
#include "common/spec/system-paths.h"

#define BOX_HOST_PATH BOX_SYSTEM_PATH ":" BOX_NIXOS_PROGRAMS "/bin"

/* The path inside of the first program of that name in `directories`, or NULL. */
char *box_program_find(const struct box_spec *spec, char *const *directories, const char *name);

/*
 * Gives the spec a plan (common/toolchains/plan.h) for the launch's program, which is an absolute path inside, and
 * gives the launch its variables. Interpreters are looked for in `directories`.
 */
void box_program_toolchain(struct box_spec *spec, struct box_launch *launch, char *const *directories);
