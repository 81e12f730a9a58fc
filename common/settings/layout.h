/* Where things are on disk. Data is laid out as LangBot does it, with or without tenants. */
#pragma once

#include "common/base/error.h"

#define BOX_LANGBOT_STORE ".langbot-skill-store" /* at the top of a skill store */

/*
 * Chooses the tenant: the one `requested` (--tenant), else the only one that the data holds, else none (NULL).
 * Several tenants and no request is an error that lists them.
 */
bool box_choose_tenant(const char *requested, char **tenant, GError **error);

/*
 * Call this before a sandbox or a file tool can write in a resolved path. The tenants that are there by then go on
 * record as real, and what appears in that path later is not trusted.
 */
bool box_note_writable(const char *path, GError **error);

/* A tenant's directories; the tenant may be NULL. Neither is created. */
char *box_workspace_path(const char *tenant);
char *box_skills_path(const char *tenant);

/* <host_root>/.box, for what only box may touch. No sandbox is given a mount that holds it. */
char *box_private_path(void);

/* $BOX_RUNTIME_DIR, else $XDG_RUNTIME_DIR/box, else /run/box for root and /tmp/box-UID for others. Absolute. */
char *box_runtime_path(void);

/* Opens it, as box_open_private_directory does. */
int box_open_runtime_directory(GError **error);

/* The names in it with this suffix, which tells sockets from records. NULL leaves the cause in errno. */
GPtrArray *box_list_runtime_directory(int directory, const char *suffix);
