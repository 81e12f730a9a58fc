/* Finds the toolchain that a directory or a program belongs to, and adds it to a plan (common/toolchains/plan.h). */
#pragma once

#include "common/spec/spec.h"

/* Who has named a path, which decides how much may be shown for it. */
enum box_origin {
	BOX_BY_NAME,      /* the caller, as the very program to run: it is shown whatever it is */
	BOX_BY_CALLER,    /* the caller's environment: any toolchain that box knows */
	BOX_BY_WORKSPACE, /* a file that a command may have written: only those that hold Pythons */
};

struct box_search {
	const struct box_spec *spec;
	json_t *plan;
	GPtrArray *roots; /* for each row of the table, where it may be */
	GHashTable *seen; /* roots that have been shown */
	GPtrArray *path;  /* for the sandbox */
};

void box_search_init(struct box_search *search, const struct box_spec *spec);
void box_search_clear(struct box_search *search);

typedef struct box_search BoxSearch;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxSearch, box_search_clear)

/* Shows the toolchain that a directory of programs belongs to. Returns whether there is one. */
bool box_search_directory(struct box_search *search, const char *directory, enum box_origin origin);

/*
 * Shows a program and all that its symlinks lead to, and returns whether their end is visible. `trail`, which may be
 * NULL, gets the path of each step that is.
 */
bool box_search_program(struct box_search *search, const char *program, enum box_origin origin, GPtrArray *trail);

/* Shows the interpreter of a directory that is a venv. */
void box_search_venv(struct box_search *search, const char *venv, enum box_origin origin);

/* Shows the versions that are kept by the managers on the search's path. */
void box_search_managed(struct box_search *search);

void box_search_add_to_path(struct box_search *search, const char *directory);

/* The origin of what a program names, as a symlink or on its first line, if the program's own is `origin`. */
enum box_origin box_search_trust(const struct box_search *search, const char *program, enum box_origin origin);

/* The origin of what lies in a host's directory that the caller has named. */
enum box_origin box_author_of(const char *directory);

bool box_has_entry(const char *directory, const char *name);
