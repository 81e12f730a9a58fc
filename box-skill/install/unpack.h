/* Turns a stranger's zip or tar into files. */
#pragma once

#include "common/workspace/tree-writer.h"

/*
 * `charset` is that of the names, or NULL for UTF-8. Hard links become copies, and symlinks are made as they are, for
 * the caller to judge. Root gives what it makes to the directory's owner. A failure leaves a part behind.
 */
bool unpack_archive(int archive, int directory, const struct box_tree_writer_limits *limits, const char *charset,
		    GError **error);
