/* Finds a passage that differs from the old text only in what a model cannot see or type. Lines end in LF. */
#pragma once

#include "box-fs/edit/fold.h"

enum {
	LOOSE_MAX_TEXT = 1 << 20, /* for the old and the new text */
	LOOSE_MAX_FITS = 21,
};

enum overlooked {
	OVERLOOKED_SPACES = 1,
	OVERLOOKED_QUOTES = 2,
	OVERLOOKED_TRAILING = 4,
	OVERLOOKED_INDENTATION = 8,
};

/* A line of the old text, and the part of the file that it stands for. */
struct line_pair {
	struct line_parts typed, found;
	bool indents; /* the leading blanks of both are indentation */
};

/* How indentation as typed becomes the file's. */
struct indentation {
	int tab_width;
	gint64 shift; /* in columns */
};

typedef struct loose_match {
	size_t count; /* of the passages that fit, up to LOOSE_MAX_FITS */
	const char *starts[LOOSE_MAX_FITS];
	/* The rest is for a count of 1. */
	struct span passage;
	unsigned overlooked;
	GArray *pairs;
	struct indentation indentation;
} LooseMatch;

/* Takes linear time: it gives up, finding nothing, on a text that nearly fits at a great many overlapping places. */
void loose_find(struct span text, struct span old, struct span new, struct loose_match *match);
void loose_match_clear(struct loose_match *match);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LooseMatch, loose_match_clear)

/* "exact", or a list such as "quotes, indentation". */
char *describe_overlooked(unsigned overlooked);
