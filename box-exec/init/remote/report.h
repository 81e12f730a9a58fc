/* Telling box what the sandbox has. */
#pragma once

#include "box-exec/init/remote/batch.h"

/* Adds the tree at `path` to *digest and, if `send`, to the answer. It uses the rest of path's PATH_MAX bytes. */
void report_tree(struct batch *batch, char *path, bool send, uint64_t *digest);

void report_content(struct batch *batch, const char *path);
