/* Replacing a passage of a file, in the file's own encoding and line ends. */
#pragma once

#include "box-fs/charset.h"
#include "box-fs/edit/span.h"

struct substitution {
	const char *name; /* of the file */
	struct span old, new;
	bool all;
	struct charset *charset; /* of the file, unless it has the byte-order mark of UTF-16 */
	size_t count;            /* set to the number of matches */
	unsigned overlooked;     /* set to what enum overlooked names, if the match was not exact */
	bool lossy;              /* set if the file did not decode, so that bytes were matched */
};

/* The `edit` function of a struct box_change, for a struct substitution. */
GString *substitute(const GString *file, void *substitution, GError **error);
