/*
 * What box remembers, where no sandbox can write, in order not to be misled by what a command left: which directories
 * sandboxes have had writable, and which tenants are real. docs/security.md gives the format.
 */
#pragma once

#include "common/base/path-route.h"

#include "common/base/error.h"

#define BOX_PRIVATE_DIRECTORY ".box" /* in box.local.host_root */

/* Notes that a sandbox or a file tool is given this resolved path to write in. */
bool box_history_note_written(const char *path, GError **error);
bool box_history_has_written(const char *path);

/* The nearest path of which that was noted, from this resolved one upwards; or NULL. */
char *box_history_find_written(const char *path);

bool box_history_note_tenant(const char *tenant, GError **error);
bool box_history_has_tenant(const char *tenant);

#define BOX_OWN_LINK_HINT "if you made that link yourself, give the path that it leads to"

/* Why a path is not to be trusted, if it leads out of such a directory through a symlink there; else NULL. */
char *box_history_explain_link(const struct box_route *route);
