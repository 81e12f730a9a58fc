/*
 * The store that LangBot keeps from 4.11 on, at the top of a tenant's: registry/NAME.json names the current revision,
 * whose files are in revisions/DIGEST/package. A digest stands for those files, so box reads them and changes nothing.
 */
#pragma once

#include "common/settings/layout.h"
#include "common/skills/skill.h"

/* The names in the registry of the store that is open as `store`, or NULL if it has none. */
GPtrArray *box_langbot_store_names(int store);

/* The current revision of one of them. `store_path` is for the skill and for messages. */
struct box_skill *box_langbot_store_load(int store, const char *store_path, const char *name, GError **error);

/* Whether LangBot has copied in the plain directories, which it does once and then ignores them. */
bool box_langbot_store_has_taken_over(int store);

/* Whether a package's path, absolute or from the top of its store, is that of a revision. */
bool box_langbot_store_holds(const char *path);
