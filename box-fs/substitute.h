/* Replacing a passage of a file, in the file's own encoding and line ends. */
#pragma once

#include "box-fs/charset.h"
#include "box-fs/nearest.h"

struct substitution {
	const char *name; /* of the file */
	struct span old, new;
	bool all;
	struct charset *charset; /* of the file */
	size_t count;            /* set to the number of matches */
	bool lossy;              /* set if the file did not decode, so that bytes were matched */
};

/* The `edit` function of a struct box_change, for a struct substitution. */
GString *substitute(const GString *file, void *substitution, GError **error);
