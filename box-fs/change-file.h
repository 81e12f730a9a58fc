/* The one way in which write and edit change a file, so that each attempt has its checkpoint and is in the audit log.
 */
#pragma once

#include "common/spec/spec.h"
#include "common/workspace/change.h"

/* Returns the fields that the results of both have. */
json_t *change_file(const struct box_spec *spec, const char *name, const struct box_change *change, GError **error);
