/* Where a search starts, and the glob as it reads from there. */
#pragma once

#include "common/spec/spec.h"

typedef struct scope {
	char *path, *glob;
} Scope;

/*
 * Either may be NULL. A glob that is an absolute path in the session's /tmp or home, such as a model writes, moves the
 * start to the directory that it spells out, unless `path` leads elsewhere.
 */
struct scope scope_choose(const struct box_spec *spec, const char *path, const char *glob);
void scope_clear(struct scope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_clear)
