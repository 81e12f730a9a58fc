/* A stream of any length as a model is shown it: text without its outer whitespace, cut in the middle if it is long. */
#pragma once

#include "box-exec/cli/spool.h"
#include "common/base/capture.h"

struct excerpt_text {
	struct box_capture ends; /* valid UTF-8 */
	guint64 characters;      /* with those that were dropped from the middle */
};

/* Starts as zeros. */
struct excerpt {
	struct excerpt_text body; /* from the first character that is not whitespace to the last */
	struct excerpt_text gap;  /* the whitespace since, which counts only if more text follows */
	char unfinished[4];       /* a character whose other bytes may be yet to come */
	size_t unfinished_length;
	bool lossy;
	struct spool whole; /* for box-exec/cli/saved-output.h */
};

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t length);

/* Sets NAME, NAME_truncated and NAME_lossy in a result. Nothing may be added after it. */
void excerpt_report(struct excerpt *excerpt, const char *name, json_t *result);

void excerpt_clear(struct excerpt *excerpt);
