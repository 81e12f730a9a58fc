/* What `box fs glob` and `box fs grep` print: text, or one JSON object whose "matches" are written as they come. */
#pragma once

#include "box-fs/search/walk.h"

enum {
	EXIT_NO_MATCH = 1,
	EXIT_TROUBLE = 2,
};

extern const GOptionEntry listing_options[];

struct listing {
	size_t hidden_prefix; /* of each full path */
	bool as_json, to_terminal, matched;
	GString *pending;
	int write_failure; /* an errno */
	guint64 items;
	json_t *tail; /* the object's other members */
};

/* Opens the walk that the flags and PATH (which may be NULL) ask for. */
struct walk *listing_walk(const struct box_spec *spec, const char *path, const struct glob *filter, bool directory_only,
			  GError **error);

void listing_begin(struct listing *listing, const char *path, bool as_json);

/* Relative to the workspace, unless PATH was absolute. */
const char *listing_path(const struct listing *listing, const char *full_path);

/* A name or a line of a file, escaped if it goes to a terminal. */
void listing_append(struct listing *listing, const char *bytes, size_t length);

/* These return false once nobody reads the output. The second releases the item. */
bool listing_end_line(struct listing *listing);
bool listing_add_json(struct listing *listing, json_t *item);

/* Reports something that was not searched, and releases the error. */
void listing_problem(struct listing *listing, GError *problem);

/* Writes what is pending, so that a message on stderr comes in its place. */
bool listing_flush(struct listing *listing);

/* Returns grep(1)'s exit status. With `failed`, nothing is printed. */
int listing_end(struct listing *listing, const struct walk *walk, bool failed);
