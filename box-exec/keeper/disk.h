/* The disk cap as commands meet it: one may wait for a walk before it starts, and again before its result is given. */
#pragma once

#include "box-exec/limits/disk/watch.h"

extern const struct disk_handlers disk_handlers;
/* For disk_reserve_new. */
void disk_on_stopped(guint64 tag, const char *why);
