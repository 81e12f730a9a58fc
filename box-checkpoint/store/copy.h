/* Hashing a file while it is copied, in bounded memory, and without reading or writing its holes. */
#pragma once

#include "box-checkpoint/store/hash.h"

enum {
	COPY_BUFFER = 256 << 10
};

enum copy_outcome {
	COPY_DONE,
	COPY_READ_FAILED, /* errno says why, and is ENODATA if the source is too short */
	COPY_WRITE_FAILED,
};

/* Reads just so many bytes, or fails as COPY_READ_FAILED does. */
bool copy_read(int from, char *bytes, size_t length, guint64 offset);

/* Fills the empty file `to`, unless that is -1, with the first `size` bytes of `from`. */
enum copy_outcome copy_file(int from, guint64 size, int to, struct hash *hash);
