/* Telling one directory from another that has had the same path, or the same inode. */
#pragma once

#include <stdbool.h>

/* "DEVICE:INODE:BIRTH", or NULL if no directory is at the path. */
char *box_directory_id(const char *path);

/* Whether two sightings, which may be a reboot apart, are of one directory. Any argument may be NULL. */
bool box_same_directory(const char *id, const char *path, const char *other_id, const char *other_path);
