/* One file of git's ignore rules. See gitignore(5). */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum ruling {
	NO_RULING,
	RULED_IN,
	RULED_OUT,
	RULES_TOO_COSTLY,
};

/* Takes over the text. */
struct ignore_rules *ignore_rules_parse(GString *text, bool any_case);
void ignore_rules_free(struct ignore_rules *rules);

/* `path` is relative to the rules' directory. */
enum ruling ignore_rules_apply(const struct ignore_rules *rules, const char *path, bool is_directory);
