/*
 * Names as an agent gives them, resolved beneath the workspace's descriptor. Commands may swap symlinks at any moment,
 * so nothing here, and no caller, goes by a host path. /workspace/.skills/NAME is that skill in the store: any
 * bound one can be read, and an activated one changed.
 */
#pragma once

#include "common/spec/spec.h"
#include "common/workspace/change.h"

#include <sys/stat.h>

typedef struct box_workspace BoxWorkspace;

/*
 * Fails if box is disabled. The spec must outlive the workspace. Until it is freed, root has only the file rights of
 * the workspace's owner, in this thread and in those that it starts.
 */
struct box_workspace *box_workspace_open(const struct box_spec *spec, GError **error);
void box_workspace_free(struct box_workspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxWorkspace, box_workspace_free)

/*
 * Opens a regular file or a directory for reading, following the symlinks that stay inside; anything else is refused
 * without blocking. `name` is relative to the workspace or starts with /workspace. Fills in *st and, unless `shown`
 * is NULL, sets *shown to the name in its normal form, such as /workspace or /workspace/a/b.
 *
 * `name` may also be in the /tmp or the home of the running session. *shown is then not beneath /workspace.
 */
int box_workspace_open_existing(struct box_workspace *workspace, const char *name, struct stat *st, char **shown,
				GError **error);

/* Every change to a file goes through here. Missing parents are made, and a symlink's target is what changes. */
bool box_workspace_write(struct box_workspace *workspace, const char *name, const struct box_change *change,
			 GError **error);
