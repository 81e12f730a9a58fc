/*
 * Hard caps on a tree's blocks and inodes, by the project quotas of XFS and ext4. Only root may set them.
 *
 * A tree is capped for as long as some process holds it, to the tightest cap among its holders. After the last, the
 * limits are lifted and the files leave the project. Those of a tree in box.local.host_root stay in it, without limits,
 * so that the next holder need not change them again. A first holder walks the tree, and later ones do not.
 *
 * Past a cap ext4 gives EDQUOT, and XFS gives ENOSPC. ext4 exempts a writer that has CAP_SYS_RESOURCE.
 * These functions need root's own rights, and not those of common/base/rights.h.
 */
#pragma once

#include "common/workspace/project-id.h"

typedef struct box_project BoxProject;

/*
 * Caps a directory, counting what is in it, even if that is over the cap. The error says why it cannot be done, as when
 * some of its files are in someone else's project. `private_path` is box_private_path(), or a spec's.
 */
struct box_project *box_project_hold(const char *private_path, const char *tree, gint64 mib, gint64 entries,
				     GError **error);
void box_project_release(struct box_project *project);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxProject, box_project_release)

/* For a holder that runs no command: its hold does not keep a sandbox from joining a project that is full. */
void box_project_stand_by(const struct box_project *project);

/* Puts a directory that will be removed under the same cap. It must be on the same file system. */
bool box_project_add(const struct box_project *project, const char *tree, GError **error);

/* Sets the limits again: always, or only if they are wrong, as when a tighter holder has been killed. */
void box_project_refresh(const struct box_project *project, bool always);
bool box_project_state(const struct box_project *project, struct box_project_state *state);

/* Whether box has chosen this id. */
bool box_project_is_own(const char *private_path, guint32 id);

/* Whether the tree is in box.local.host_root. */
bool box_project_is_in_data(const char *private_path, const char *tree);

/*
 * Raises a directory's cap a little, until the result is released. NULL if box has not capped it. With `however_full`,
 * that is from its use if that is higher, so a writer that takes the room each time can gain without bound.
 */
struct box_project *box_project_make_room(const char *private_path, const char *directory, bool however_full);

/* Releases what killed holders have left: everywhere, or for the project that one directory is in. */
void box_projects_sweep(const char *private_path);
void box_project_sweep_at(const char *private_path, const char *directory);

/*
 * A record outlasts its last holder while the kernel is still freeing the files, so each holder tidies up after others.
 * Every tenant that has ever run has records, and this looks at only a few.
 */
void box_projects_sweep_a_few(const char *private_path);

/* Shows, in a new directory beneath this one, that a cap refuses both a write and a new file. The error has the fix. */
bool box_project_probe(const char *private_path, const char *directory, GError **error);
