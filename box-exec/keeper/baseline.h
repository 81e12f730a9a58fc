/* What was the owner's in a project before commands ran, and the undoing (undo.h) of what differs from it. */
#pragma once

#include "common/spec/spec.h"

typedef struct baseline Baseline;

struct baseline_check {
	bool is_final;                     /* no command is awaited, so no rebase is under way */
	void (*suspect)(const char *path); /* may be NULL; is told where a mount is lacking, before that is judged */
	void (*undone)(const struct box_spec *spec, const char *path, const char *outcome);
};

/* The spec must outlast it. */
struct baseline *baseline_take(const struct box_spec *spec);
void baseline_free(struct baseline *baseline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Baseline, baseline_free)

void baseline_restore(const struct baseline *baseline, const struct baseline_check *check);

/* Changes when the host replaces a file of the baseline. */
guint64 baseline_sum_inodes(const struct baseline *baseline);

/* For another process to restore. It leaves alone what has changed after the second `until`. */
json_t *baseline_to_json(const struct baseline *baseline);
void baseline_restore_json(const json_t *json, gint64 until, const struct baseline_check *check);
