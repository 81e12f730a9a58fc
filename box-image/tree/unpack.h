/* Writes what box-unpack finds in a layer's archive, within the limits. */
#pragma once

#include "common/base/error.h"

struct unpacked {
	char *diff_id; /* the caller frees it */
	gint64 size_bytes;
	bool has_marks; /* see tree.h */
};

/* `digest` may be NULL. After a failure the directory holds some of the files. */
bool unpack_layer(int archive, const char *digest, int directory, struct unpacked *result, GError **error);
