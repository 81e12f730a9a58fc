/* What the disk cap leaves for the tools, which change files without a sandbox. */
#pragma once

#include "common/spec/spec.h"

struct box_quota {
	const struct box_spec *spec;
	bool in_store;
	gint64 bytes, entries; /* below 0 when over the cap */
	bool is_hard;          /* a project quota, which also counts a new copy beside the file that it replaces */
};

/*
 * Measures the workspace, with the session's /tmp and $HOME if it is running; or else the skill store, which has the
 * same cap to itself. The spec has a cap.
 */
bool box_quota_measure(struct box_quota *quota, const struct box_spec *spec, bool in_store, GError **error);

/* Fails if a change that adds this much does not fit. One that adds nothing always does. `shown` names the file. */
bool box_quota_check(const struct box_quota *quota, gint64 bytes, gint64 entries, const char *shown, GError **error);

/* What a file of this length takes on the usual file systems. */
gint64 box_quota_size_on_disk(gint64 length);
