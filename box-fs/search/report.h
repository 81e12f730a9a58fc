/* What the results of `box call glob` and `box call grep` share: the caps, and saying what they cut. */
#pragma once

#include "box-fs/search/walk.h"

enum {
	REPORT_MAX_BYTES = 51200,
	REPORT_DEADLINE_SEC = 30,
};

struct report {
	json_t *problems;
	GString *hint;
	const char *truncated_by;
};

/* Opens the walk of `path` as the other arguments ask, with an agent's caps. */
struct walk *report_walk(const struct box_spec *spec, const json_t *arguments, const char *path,
			 const struct glob *filter, bool directory_only, GError **error);

void report_begin(struct report *report);

/* The first reason given is the one named. Each hint is kept once. */
void report_cut(struct report *report, const char *reason, const char *hint);

/* Notes something that was not searched, and releases the error. */
void report_problem(struct report *report, const char *reason, GError *problem);

/* Adds to the hint, without making the result a truncated one. */
void report_hint(struct report *report, const char *hint);

/* For a result that is empty. */
void report_note_skipped(struct report *report, const struct walk *walk);

void report_note_end_of_walk(struct report *report, const struct walk *walk);

/* Adds "truncated", "truncated_by", "hint" and "problems" to a result, and returns it. */
json_t *report_end(struct report *report, json_t *result);
