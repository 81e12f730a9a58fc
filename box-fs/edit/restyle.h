/* Writes an edit's new text as the file would have it, once the old text has been found loosely. */
#pragma once

#include "box-fs/edit/loose.h"

/*
 * What the new text repeats of the old keeps the file's own characters, and the rest takes the file's indentation.
 * Returns NULL if a line would have to start left of the margin. It stops soon after `most` bytes.
 */
GString *restyle(struct span text, const struct loose_match *match, struct span old, struct span new, size_t most);
