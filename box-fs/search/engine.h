/* The two regular-expression libraries behind one table. A compiled pattern is shared; each thread has its scratch. */
#pragma once

#include "box-fs/search/pattern.h"

struct engine {
	bool posix;
	/* `text` is the pattern, escaped if it is a fixed string. */
	void *(*compile)(const char *text, const struct pattern *pattern, GError **error);
	void (*free)(void *compiled);
	void *(*new_scratch)(void);
	void (*free_scratch)(void *scratch);
	/* Whether `match` may be given many lines at once. An engine that never may leaves *at, the match's start,
	 * unset. */
	bool (*takes_many_lines)(const void *compiled);
	enum verdict (*match)(const void *compiled, void *scratch, const char *text, size_t length, size_t *at);
};

extern const struct engine perl_engine, posix_engine;
