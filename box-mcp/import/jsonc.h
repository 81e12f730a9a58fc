/* JSON as editors save their settings: with comments, trailing commas and perhaps a BOM. */
#pragma once

#include "common/base/error.h"

/* The path "-" is stdin. An error has the line and the cause, and quotes nothing of the file. */
json_t *jsonc_load(const char *path, GError **error);

/* The same, but NULL at once if none of the file's strings can be this word of letters. It reports no error. */
json_t *jsonc_load_if_it_has(const char *path, const char *word);

/* The same, for a file that is to be edited in place. */
typedef struct jsonc_file {
	GString *text, *blanked; /* the second has spaces in place of comments */
	json_t *root;
	GHashTable *spans;
} JsoncFile;

struct jsonc_span {
	size_t start, end;
};

bool jsonc_open(struct jsonc_file *file, const char *path, GError **error);
/* Where the text has one of the file's values. true, false and null have no identity, and so no place. */
struct jsonc_span jsonc_span_of(const struct jsonc_file *file, const json_t *value);
void jsonc_close(struct jsonc_file *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(JsoncFile, jsonc_close)

/* In any letter case. Null counts as absent. */
json_t *jsonc_member(json_t *object, const char *name);
