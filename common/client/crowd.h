/*
 * With more sessions than the default limit allows, nothing that a start does may visit them all. A file in the
 * runtime directory then says that there is a crowd, and holds a number that the sessions do not exceed.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

bool box_crowd_exists(int directory);

/* For these two the directory must be locked. The first fails if only a count can tell whether there is room. */
bool box_crowd_admit(int directory, gint64 limit);
void box_crowd_set_size(int directory, guint32 sessions);
