/* The work that box-skill leaves to other programs, so that it starts without loading libcurl or libarchive. */
#pragma once

#include "common/base/error.h"

/* words[0] is the program's name. It gets `file`, unless that is -1, as descriptor 3, and prints a failure as JSON. */
bool helper_run(const char **words, int file, GError **error);

/* Puts the body of `url` in `file`. HTTP 404 is BOX_NOT_FOUND. */
bool helper_download(const char *url, int file, GError **error);
