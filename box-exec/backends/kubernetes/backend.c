/* The kubernetes backend: a pod, which the rest of this folder looks after. */
#include "box-exec/backends/provider/backend.h"

const struct backend kubernetes_backend = { .name = "kubernetes",
					    .shares_network = true,
					    PROVIDER_BACKEND("box-exec-kubernetes") };
