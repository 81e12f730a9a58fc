/* Changing one file in a directory, wholly or not at all. Programs use box_workspace_write. */
#pragma once

#include "common/workspace/quota.h"

#include <sys/stat.h>

enum {
	BOX_MAX_EDIT_BYTES = 64 << 20
};

/* Content that is too long to hold. */
struct box_stream {
	/* Appends the next part, which is empty only at the end. */
	bool (*read)(void *user, GString *part, GError **error);
	void *user;
	size_t length; /* so far */
};

struct box_change {
	const char *bytes;
	size_t length;
	struct box_stream
		*rest; /* unless NULL, what follows `bytes`; it is read to its end before the file is locked */
	bool append;
	/* When set, this may refuse an append after a look at the locked file. It leaves the offset alone. */
	bool (*check_append)(int old, void *user, GError **error);
	/* When set, the file must exist, and this makes its content from the old one while the file is locked. */
	GString *(*edit)(const GString *old, void *user, GError **error);
	void *user;
	const struct box_quota *quota; /* NULL: there is no cap */
};

/* `leaf` is one component, and is not followed. `shown` names the file in errors. */
bool box_change_file(int directory, const char *leaf, const char *shown, const struct box_change *change,
		     GError **error);

/*
 * Gives a file that replaces another its user.* attributes, and its ACL, which is part of the mode. The security.*
 * attributes, capabilities among them, are left behind on purpose.
 */
bool box_copy_attributes(int from, int to);

/* Fails, saying what it is, unless `st` is of a regular file. */
bool box_require_regular(const struct stat *st, const char *shown, GError **error);
