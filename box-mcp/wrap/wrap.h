/* Puts the servers of a client's config under `box mcp run`, and takes them out again. */
#pragma once

#include "common/base/error.h"

struct wrapping {
	const char *path, *tenant;
	char **only;
	bool undo;
	const json_t *model; /* a record with the caller's flags */
	const json_t *flags; /* those as words */
	json_t *changes;     /* gains {"name","before","after"}, with secrets hidden */
	json_t *skipped;     /* gains {"name","reason"} */
};

/* Returns the config's new text, and does not write it. */
GString *wrap_config(struct wrapping *wrapping, GError **error);
