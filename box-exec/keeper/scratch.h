/* Each sandbox's directory on disk. Its keeper holds a lock on it, so one that is not locked is a leftover. */
#pragma once

#include "box-exec/sandbox.h"

/* Sets the sandbox's id, scratch and scratch_path. */
bool scratch_create(struct sandbox *sandbox, GError **error);

/* These are for a keeper that is about to exit. The first leaves only the directory and the note of its cgroups. */
void scratch_empty(const struct sandbox *sandbox);
void scratch_remove(struct sandbox *sandbox);

struct scratch_count {
	guint in_use, leftovers;
};

/* Removes the directories and cgroups of killed keepers. Returns what it found. */
struct scratch_count scratch_remove_leftovers(const struct sandbox *sandbox);

/* Counts leftovers too, and stops counting as soon as it knows. */
bool scratch_has_more_than(const struct sandbox *sandbox, guint sandboxes);
