/* From a name on the command line to a package in the store. */
#pragma once

#include "common/base/error.h"

/*
 * The directory, relative to the store, of the skill `name`, or else of a package in a directory of that name that does
 * not load. `store` is the open directory `root`.
 */
char *locate_package(const char *tenant, int store, const char *root, const char *name, GError **error);
