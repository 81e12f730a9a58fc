/* Searches the files of a walk on every core, and hands over the findings in the walk's order. */
#pragma once

#include "box-fs/search/lines.h"
#include "box-fs/search/walk.h"

struct grep {
	struct pattern pattern;
	const char *charset; /* of the files; NULL for UTF-8 */
	enum wanted wanted;
	int context;
	int deadline_sec; /* 0 for none */
	/* Called on the caller's thread. Returns false to stop. */
	bool (*found)(void *data, const char *path, const struct finding *finding);
	void *data;
};

/* Fails only before the first finding. A thread stuck in a pattern is left running, so the program should end soon. */
bool grep_walk(const struct grep *grep, struct walk *walk, GError **error);

/* The error for a finding of a MISSED kind. */
GError *grep_error(const char *path, const struct finding *finding);
