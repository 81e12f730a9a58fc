/* What a package holds, and how two states of it differ. */
#pragma once

#include "common/base/error.h"

/* The SHA-256 of an open file, in hexadecimal, or NULL with the cause in errno. */
char *digest_file(int fd);

/* {PATH: "sha256:HEX" | "executable sha256:HEX" | "link:TARGET" | "special"} for the package `path` in `parent`. */
json_t *digest_package(int parent, const char *path, GError **error);

/* {"added": [...], "modified": [...], "removed": [...]}, each sorted. */
json_t *digest_compare(json_t *before, json_t *after);
size_t digest_count_changes(json_t *changes);
void digest_print_changes(json_t *changes);
