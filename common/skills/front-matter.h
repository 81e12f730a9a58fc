/* A SKILL.md as bytes, split into its YAML and its body. The usual slips in hand-written YAML are mended. */
#pragma once

#include "common/base/yaml.h"

enum {
	BOX_SKILL_MAX_BYTES = 1024 * 1024
};

typedef struct box_front_matter {
	char *yaml; /* the lines between the two ---, mended, each ending with LF */
	char *body; /* without the blank lines before it, and with LF line ends */
	struct box_yaml *mapping;
	json_t *repairs; /* an array of strings: what a strict reader would have refused */
	bool bom, crlf;
	bool description_has_comment; /* which its author may have meant as text */
} BoxFrontMatter;

/* Takes any bytes. An error is BOX_BAD_SKILL and starts with `file`. */
struct box_front_matter *box_front_matter_parse(const char *file, const char *bytes, size_t length, GError **error);
void box_front_matter_free(struct box_front_matter *front);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxFrontMatter, box_front_matter_free)

/* One top-level key in YAML text, told by its layout alone. `key` is NULL for lines that belong to none. */
struct box_front_entry {
	const char *start, *value, *end; /* the value starts after the colon; comments that follow it are not in it */
	char *key;
};

/* Entries that cover all of `yaml`, in order, and point into it. */
GArray *box_front_matter_entries(const char *yaml);

/* Appends UTF-8 text as a double-quoted YAML scalar on one line. */
void box_front_matter_quote(GString *yaml, const char *text);
