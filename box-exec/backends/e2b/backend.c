/* The e2b backend: a remote sandbox, which the rest of this folder looks after. */
#include "box-exec/backends/provider/backend.h"

const struct backend e2b_backend = { .name = "e2b", PROVIDER_BACKEND("box-exec-e2b") };
