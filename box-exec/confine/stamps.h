/* A record of the state of some paths, to tell later whether any of them has changed, appeared or gone. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Call this before reading the path, so that a change in between is noticed later. Symlinks are followed. */
void stamps_add(GString *stamps, const char *path);

/* Makes the record one that never holds. */
void stamps_spoil(GString *stamps);

bool stamps_hold(const char *stamps, size_t length);
