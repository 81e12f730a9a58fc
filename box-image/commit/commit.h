/* Keeping what a session has changed in its writable root. */
#pragma once

#include "common/spec/spec.h"

/* `spec` names a running session. Returns what record_image does. */
json_t *commit_session(const struct box_spec *spec, const char *name, GError **error);
