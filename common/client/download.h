/* Copies a file out of a running session by a command, so with the sandbox's own rights and on any backend. */
#pragma once

#include "common/base/error.h"

enum box_download_kind {
	BOX_DOWNLOAD_FILE = 'f',
	BOX_DOWNLOAD_PROGRAM = 'x',
	BOX_DOWNLOAD_TAR = 'd', /* of a directory's contents */
};

struct box_download {
	const char *tenant, *session;
	const char *path; /* as commands see it */
	bool for_tool;    /* the path must lead into /tmp, $HOME or the workspace, and may be a directory */
	gint64 limit;     /* in bytes, or 0 */
	int to;
	enum box_download_kind kind; /* the answer, which starts as 0 */
};

bool box_download(struct box_download *download, GError **error);
