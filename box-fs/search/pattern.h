/* What grep looks for, and what a regular-expression engine can say of it. */
#pragma once

#include "common/base/error.h"

enum {
	PATTERN_MAX_CHARACTERS = 1024,
	PATTERN_MAX_ERRORS = 16,
};

#define PATTERN_HINT "put a backslash before punctuation that stands for itself, or search for a fixed string"

struct pattern {
	const char *text;
	bool ignore_case, fixed_string, whole_words, posix;
	int errors; /* characters that may be added, missing or wrong; needs `posix` */
};

enum verdict {
	NO_MATCH,
	MATCH,
	GAVE_UP
};
