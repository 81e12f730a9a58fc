/* Where this machine keeps a running session's /tmp and home. */
#pragma once

#include "common/spec/spec.h"

/* In a sandbox's scratch directory: what the tools see in /tmp, where commands see another /tmp than box's own. */
#define BOX_TOOLS_TMP "tools"

typedef struct box_session_files {
	char *scratch;
	/* `source` is NULL in a remote sandbox. `writable` is false there, and for a mount of the operator's. */
	struct box_mount tmp, home;
	struct box_spec *spec; /* as the keeper shows it */
	gint64 deleted_bytes;  /* see struct box_usage */
} BoxSessionFiles;

/* Asks the keeper. NULL if the session is not running. */
struct box_session_files *box_session_files_find(const struct box_spec *spec);
void box_session_files_free(struct box_session_files *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxSessionFiles, box_session_files_free)

/* Whether an absolute path could be in some session's /tmp or home. Asks no keeper. */
bool box_may_be_session_file(const struct box_spec *spec, const char *path);

/* What the operator has mounted in /tmp or the home is not the session's own. */
bool box_session_files_in_other_mount(const struct box_session_files *files, const char *path);

/* Makes a file that the tools see as `name` in tmp.target, as commands do if tmp is writable. -1 leaves errno set. */
int box_session_files_create(const struct box_session_files *files, const char *name);

/* Opens such a file that commands do not see, by the path that the tools know. -1 if there is none. */
int box_session_files_open_saved(const struct box_session_files *files, const char *path);

/* A new file without a name, on the disk that holds box's data; or -1, with errno set. */
int box_open_spool(void);
