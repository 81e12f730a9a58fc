/* What box-unpack writes: records, each a head and `length` bytes. Both ends are one build on one machine. */
#pragma once

#include <stdint.h>

enum {
	BOX_UNPACK_MAX_RECORD = 64 << 10
};

#define BOX_UNPACK_MAX_LAYER_BYTES ((int64_t)32 << 30)

enum box_unpack_kind {
	BOX_UNPACK_ENTRY = 1, /* a struct box_unpack_attributes, a name and a link's target, each ended by a NUL */
	BOX_UNPACK_DATA,      /* of the regular file before it; an empty one ends the file */
	BOX_UNPACK_END,       /* of a layer, with its diff id */
	BOX_UNPACK_FAILURE,   /* as JSON */
};

struct box_unpack_head {
	uint32_t kind, length;
};

enum box_unpack_flag {
	BOX_UNPACK_HARD_LINK = 1,
	BOX_UNPACK_ENCRYPTED = 2,
	BOX_UNPACK_UNDECODED = 4, /* the name is not in the character set */
};

struct box_unpack_attributes {
	int64_t size, mtime, mtime_nsec; /* the size is only what the archive declares */
	uint32_t mode, flags;
};
