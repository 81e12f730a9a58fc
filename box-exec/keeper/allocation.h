/* Answers box-exec/init/allocation.h: an allocation is refused if the disk cap or the reserve has no room for it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The payload of an ALLOCATE frame. Returns false if it is malformed. */
bool allocation_take_question(const char *payload, size_t length);

/* Answers those that have waited for this walk. */
void allocation_on_measured(guint64 walk);
