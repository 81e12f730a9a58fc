/* The one way in which write and edit change a file, so that each attempt is in the audit log. */
#pragma once

#include "common/spec/spec.h"
#include "common/workspace/change.h"

bool change_file(const struct box_spec *spec, const char *name, const struct box_change *change, GError **error);
