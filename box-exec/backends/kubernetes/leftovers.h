/* A pod whose box was killed ends by itself, but its record stays in the cluster until somebody deletes it. */
#pragma once

#include <jansson.h>

/* Deletes a few such records. `own` is a pod that was just admitted, which tells the time by the cluster's clock. */
void leftovers_remove(const json_t *own);
