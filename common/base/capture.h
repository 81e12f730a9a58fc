/* The head and the tail of a stream of any length, in bounded memory. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

enum {
	BOX_CAPTURE_LIMIT = 1 << 20
};

/* Starts as zeros. */
struct box_capture {
	GString *kept; /* the head, then some of what came last */
	guint64 total; /* bytes that were added */
};

void box_capture_add(struct box_capture *capture, const char *bytes, size_t length);
void box_capture_clear(struct box_capture *capture);

/*
 * Sets three fields of a result: NAME, at most BOX_CAPTURE_LIMIT bytes of the stream with a note where they were cut;
 * NAME_truncated; and NAME_lossy, which is true if invalid UTF-8 was replaced.
 */
void box_capture_report(const struct box_capture *capture, const char *name, json_t *result);
