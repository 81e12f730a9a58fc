/* What `[ID...] [-- PATH...]` names. */
#pragma once

#include "box-checkpoint/store/record.h"

/* The one checkpoint whose id starts with `id`; with NULL, the latest but for safety saves. It may be damaged. */
struct record *find_record(struct store *store, const char *id, GError **error);

/* The same, but a damaged one is an error. */
struct record *choose_record(struct store *store, const char *id, GError **error);

/* For a command with keeps_separator: counts the ids that `arguments` starts with, and points at the paths. */
bool split_arguments(char **arguments, guint max_ids, guint *ids, char ***paths, GError **error);
