/*
 * How root uses a user's files: with that user's file rights and none of its own groups, as a sandbox would. The kernel
 * then makes every check, also on a hard link to a file of root's, and what is made belongs to the user.
 *
 * The rights are those of this thread, and of threads that it starts. For anyone but root, nothing changes.
 */
#pragma once

#include "common/base/error.h"

#include <sys/stat.h>

/* The rights to go back to. It starts as zeros, and keeps those from before its first use. */
typedef struct box_rights {
	bool saved;
	uid_t uid;
	gid_t gid;
	int group_count;
	gid_t *groups;
} BoxRights;

/* Takes the rights of a file's owner. After a failure, which also sets errno, the file must be left alone. */
G_GNUC_WARN_UNUSED_RESULT bool box_act_as_owner(struct box_rights *before, const struct stat *st, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool box_act_as_owner_of(struct box_rights *before, int fd, GError **error);

/* The same for the owner of a path or, if it is missing, of the nearest directory above it. So root locks no user out
 * of that user's data. */
G_GNUC_WARN_UNUSED_RESULT bool box_act_as_nearest_owner(struct box_rights *before, const char *path, GError **error);

/* Takes root's own rights again, as for box's own files in the middle of work on a user's. */
void box_act_as_self(struct box_rights *before);

/* Keeps errno. A process that cannot go back is aborted. */
void box_rights_restore(struct box_rights *before);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxRights, box_rights_restore)

/* Moves an ordinary user's process to a user namespace in which it may read that user's files, whatever their modes. */
void box_override_own_modes(void);
