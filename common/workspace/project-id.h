/* The kernel's side of project quotas. `fd` is any open file on the file system. A plain failure leaves errno set. */
#pragma once

#include "common/base/error.h"

#include <sys/statfs.h>

struct box_project_state {
	guint32 id;
	gint64 bytes, entries;         /* in use */
	gint64 max_bytes, max_entries; /* 0 if there is no limit */
};

/* Whether a directory's file system enforces project quotas, and this process may set them. The error has the fix. */
bool box_project_supported(const char *directory, GError **error);

/* The project that a directory is in, whoever has made it. False if there is none, or it may not be read. */
bool box_project_state_at(const char *directory, struct box_project_state *state);

bool box_project_get_state(int fd, guint32 id, struct box_project_state *state);
bool box_project_set_limits(int fd, guint32 id, gint64 bytes, gint64 entries);

/* An id that has no files and no limits there, and that the operator's lists do not name; or 0. */
guint32 box_project_unused_id(int fd);

/* A file's project; 0 for none. */
guint32 box_project_id_of(int fd);

/* Decides whether a file may be taken out of another project than 0. */
typedef bool box_project_filter(guint32 id, const void *user);

/* Puts a directory in a project, but not what it holds. New files inherit that. With 0, it is in none. */
bool box_project_mark(int directory, guint32 id);

/* Puts a whole tree in a project, without what is mounted in it. */
bool box_project_mark_tree(int tree, guint32 id, box_project_filter *may_take, const void *user, GError **error);

/* Takes a tree's files out of this project, and its top last. */
void box_project_unmark_tree(int tree, guint32 id);

/* In a capped directory, statfs tells of the cap. This tells of the file system, unless all that is mounted is capped.
 */
bool box_statfs_uncapped(const char *directory, struct statfs *fs);
