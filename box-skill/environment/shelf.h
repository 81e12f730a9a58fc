/*
 * The environments in a store (common/skills/environment.h). Each has a record, {version, skill, packages, options}:
 * the digest of the skill that it was built for, the packages of --with, and the other options of that setup.
 */
#pragma once

#include "box-skill/install/stage.h"

/* NULL if the skill has no environment, or one whose record cannot be read. */
json_t *shelf_read_record(const char *tenant, const char *name);

/* Makes the slot `name` in the stage, and returns the path of the empty directory in which to build. */
char *shelf_prepare(const struct stage *stage, const char *name, GError **error);

/* Puts that slot in place of the skill's environment, in one step. The caller holds the store's lock. */
bool shelf_commit(const struct stage *stage, const char *name, json_t *record, GError **error);

/* Takes the skill's environment out of the store, if it has one. */
bool shelf_remove(const struct stage *stage, const char *name, GError **error);
