/* Telling this data directory's containers from all others, and removing those whose keeper has gone. */
#pragma once

#include "common/base/error.h"

/* The labels for this sandbox's container and its volume. */
json_t *leftovers_labels(GError **error);

/* Works in a thread, so that no command waits for it. */
void leftovers_start_removal(void);
void leftovers_finish_removal(void);

/* Removes one, with its volumes, and waits until it has gone. */
void leftovers_remove(const char *container);
