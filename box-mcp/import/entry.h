/* Makes a server's record of one entry in another program's config. */
#pragma once

#include "common/base/error.h"

struct import {
	const json_t *model;
	char **only;
	json_t *servers, *skipped, *met;  /* the last has the names as written */
	const char *project;              /* the folder that the entries belong to, if known */
	bool found_list, literal;         /* LangBot has no placeholders */
	bool opencode;                    /* told by its command, which is a list */
	const json_t *allowed, *excluded; /* lists of names that stand outside the entries */
	bool (*take)(struct import *import, const char *name, json_t *entry);
	void *user; /* for `take` */
	GError **error;
};

/* The entry is in the form of box-mcp/import/keys.h. */
json_t *import_entry(struct import *import, const char *name, json_t *entry);
json_t *import_remote_entry(struct import *import, const char *name, json_t *entry);

/* Fails, saying that `what` must be of this kind. */
bool import_refuse(struct import *import, const char *what, const char *kind);
