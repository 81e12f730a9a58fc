/* What a namespace sandbox sees of the host, as data that any such backend can apply. */
#pragma once

#include "common/images/image.h"

#define VIEW_NAME "box" /* of the user, the group and the machine */
#define VIEW_ID 1000    /* of the user and the group */

#define VIEW_RESOLVER "/etc/resolv.conf"

/* All sandboxes draw on one pool of terminals. */
#define VIEW_PTS_OPTIONS "newinstance,ptmxmode=0666,mode=0620,max=256"

enum view_kind {
	VIEW_DIRECTORY, /* `value` is a directory of the host, shown read-only */
	VIEW_FILE,      /* likewise, a file */
	VIEW_DEVICE,    /* likewise, a device that can be opened */
	VIEW_SYMLINK,   /* `value` is where it leads */
	VIEW_TEXT,      /* `value` is the content of a made-up file */
};

struct view_entry {
	enum view_kind kind;
	char *path; /* inside */
	char *value;
};

/*
 * The entries (struct view_entry) that apply to this host, outside /etc. None lies beneath another, or is a text. A
 * sandbox with an image goes without the host's `programs`.
 */
GPtrArray *view_list(bool programs);

/* Those in /etc, to which box-exec/confine/etc-rule.h adds. */
GPtrArray *view_list_etc(bool programs);

/* The sizes, such as "64k", of the tmpfs at / and the one at /dev/shm. */
char *view_root_size(gint64 memory_mb);
char *view_shm_size(gint64 memory_mb);

/* The environment that commands start from. The image may be NULL. Release it with g_strfreev. */
char **view_environment(const struct box_image *image, bool root);
