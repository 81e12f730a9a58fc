/* The list of backends, and the choice among them. */
#pragma once

#include "box-exec/backends/backend.h"

/* Ends with NULL. */
extern const struct backend *const backends[];

/* Fails for a name that is neither "local" nor a backend's. */
bool backend_check_name(const char *name, GError **error);

/* The backends that the spec's valid name stands for, in the order to try them. */
GPtrArray *backend_candidates(const struct box_spec *spec);

/* Starts the backend that the spec names, or for "local" the first that works, and waits until box-init is ready. */
bool sandbox_start(struct sandbox *sandbox, GError **error);
void sandbox_stop(struct sandbox *sandbox);
