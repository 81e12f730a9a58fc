/* Changes to the command line of an entry, as edits of the config's text that leave all else as it was written. */
#pragma once

#include "box-mcp/import/jsonc.h"

struct edits {
	const struct jsonc_file *file;
	GArray *list;
};

void edits_begin(struct edits *edits, const struct jsonc_file *file);

/* In these, `form` is as in box-mcp/import/keys.h. Puts the words of `prefix` before the entry's command. */
void edits_wrap(struct edits *edits, const json_t *form, const json_t *prefix);

/* Puts `words` after `word`, which is a member of a list. */
void edits_insert(struct edits *edits, const json_t *word, const json_t *words);

/* Takes away the entry's first `count` words. It is the exact inverse of edits_wrap. */
void edits_unwrap(struct edits *edits, const json_t *form, size_t count);

/* Returns the new text. */
GString *edits_end(struct edits *edits);
