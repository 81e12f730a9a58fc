/* The work that box-skill leaves to other programs, so that it starts without loading libcurl or libarchive. */
#pragma once

#include "common/base/error.h"

/* words[0] is the program's name. It gets `file`, unless that is -1, as descriptor 3, and prints a failure as JSON. */
bool helper_run(const char **words, int file, GError **error);

/* Puts the body of `url` in `file`. HTTP 404 is BOX_NOT_FOUND. */
bool helper_download(const char *url, int file, GError **error);

/* The same for an object that GitHub's `repository` keeps in Git LFS. `file` is open for reading too. */
bool helper_download_lfs(const char *repository, const char *oid, const char *size, int file, GError **error);

/* Writes the zip `output` of the package that is open as `package`. `path` names that in messages. */
bool helper_pack(int package, const char *path, const char *name, const char *output, GError **error);
