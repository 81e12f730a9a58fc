/* What git needs in a project's sandbox: the caller's name, and a repository that is kept outside the workspace. */
#pragma once

#include "common/spec/spec.h"

/*
 * Fills spec->git, which stays empty but in a project, with:
 *	home       the caller's
 *	configs    the paths of the caller's and the system's config files, with all that they include
 *	hooks      their values of core.hooksPath
 *	identity   the text of a config file with only the caller's name and address
 *	directory  for a linked worktree or a submodule, the git directory to mount at its own path
 *	pointer    if .git names that by a relative path, which leads nowhere from /workspace, the text to show instead
 */
void box_git_describe(struct box_spec *spec);
