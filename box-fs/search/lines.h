/* Searches one file, a window at a time. */
#pragma once

#include "box-fs/charset.h"
#include "box-fs/search/matcher.h"

#include <sys/types.h>

enum {
	LINE_MAX_MIB = 8,
	CONTEXT_MAX_LINES = 1000,
};

enum finding_kind {
	FOUND_MATCH,
	FOUND_CONTEXT,
	FOUND_COUNT,     /* for WANT_NAMES and WANT_COUNTS; the number is the count */
	FOUND_BINARY,    /* a match in a file that holds NUL */
	FOUND_UNDECODED, /* text that did not decode, in which a match may have been missed */
	/* From here on, something was not searched. */
	MISSED_LONG_LINE,
	MISSED_HARD_LINE,  /* the engine gave up on it */
	MISSED_UNREADABLE, /* the number is an errno */
	MISSED_THE_REST,   /* the pattern is too costly: the search ended in this file */
	MISSED_DEADLINE,
};

struct finding {
	enum finding_kind kind;
	guint64 number; /* of the line, unless the kind says otherwise */
	const char *text;
	size_t length, match_at;
};

enum wanted {
	WANT_LINES,
	WANT_NAMES,
	WANT_COUNTS
};

struct line_search {
	struct matcher *matcher;
	enum wanted wanted;
	int context;
	struct charset *charset;
	bool beyond_ascii; /* whether the pattern may be after more than ASCII */
	/* Either returns false to stop. */
	bool (*found)(void *data, const struct finding *finding);
	bool (*progressed)(void *data, size_t bytes);
	void *data;
	/* Kept from file to file. The caller frees `storage`, within which `buffer` lies. */
	char *storage, *buffer;
	size_t capacity;
};

/* `size` is from fstat, and spares the read that would only find the end. */
void search_lines(struct line_search *search, int fd, off_t size);
