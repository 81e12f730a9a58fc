/* File names that a model cannot type: macOS stores accents apart from their letters, and has odd spaces in some. */
#pragma once

#include "common/spec/spec.h"

/*
 * A copy of `name`, unless nothing has that name and one file's differs from it only in Unicode form or kinds of
 * space: then that one. Fails only if several do.
 */
char *resolve_lookalike(const struct box_spec *spec, const char *name, GError **error);
