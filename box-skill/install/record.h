/*
 * What was installed in a directory of the store: {version, directory, installed_at, origin, files, inode}.
 *
 * A package and its record cannot change in one step. So the new record is first written beside the old, and counts
 * from the moment that the directory has the inode which it names.
 */
#pragma once

#include "common/workspace/tree-writer.h"

/* Sets *record, to NULL if box did not install that directory. */
bool record_read(int store, const char *directory, json_t **record, GError **error);

/* Writes the record of the package `slot` in `stage`, which is about to become `directory` in the tree `store`. */
bool record_prepare(struct box_tree_writer *store, const char *directory, int stage, const char *slot, json_t *origin,
		    GError **error);

/* Makes a prepared record the only one if its package arrived, and drops it if not. */
bool record_settle(int store, const char *directory, GError **error);

void record_remove(int store, const char *directory);

/* The directories that have a record and still exist. */
GPtrArray *record_list(int store);
