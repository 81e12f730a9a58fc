/*
 * What can be told of shell text without running it. The audit log asks before it leaves anything out, so each answer
 * errs towards "this may run".
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define BOX_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

/* Whether the text may run some of its own data, as with `eval`, `sh -c`, `| python3` or `$variable` as a command. */
bool box_script_may_run_data(const char *text);

/* Whether a word that starts at `at` may name the program of a command. */
bool box_script_starts_command(const char *text, const char *at);

/* The names of the variables whose values may be run. The set is NULL if there are none. */
GHashTable *box_script_run_variables(const char *text);

/* Follows the quoting of a text from its start. */
struct box_quoting {
	const char *at;
	char quote; /* the one that is open, or 0 */
	bool lost;  /* past something, such as a here-document, in which quotes have other rules */
};

/* Moves on to `to`, and returns whether that is surely outside any quotes. */
bool box_script_is_unquoted(struct box_quoting *quoting, const char *to);
