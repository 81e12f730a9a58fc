/* What a search passes over: in a git repository what that ignores, and elsewhere a fixed list of names. */
#pragma once

#include "box-fs/search/ignore-rules.h"
#include "box-fs/search/repository.h"
#include "common/workspace/workspace.h"

enum {
	RULES_MAX_LINES = 20000
};

enum skip_verdict {
	ENTRY_KEPT,
	ENTRY_TRACKED, /* ignored, but it is tracked or holds something that is */
	ENTRY_SKIPPED,
	ENTRY_TOO_COSTLY,
};

/* What holds in one directory. It starts zeroed but for the first line, and its parent outlives it. */
struct skip {
	struct skip *parent;
	bool ignored, named; /* by the parent's rules; by the user */
	bool waived;         /* it was both, or is beneath such a one: no rule applies */
	bool is_top;         /* of the repository, which it then owns */
	struct repository *repository;
	struct ignore_rules *rules, *excludes;
	size_t path_length, top_length;
	size_t rule_bytes, rule_lines; /* of all the rules in force */
};

/* The directories above a search's start, whose rules reach down to it. */
struct skip_ancestry {
	struct tree_top top;
	char *start;         /* its path within the top */
	struct skip *parent; /* of the start, or NULL */
	bool start_ignored, too_large;
};

/* `shown` is the path of the directory `start`. */
void skip_ancestry_read(struct skip_ancestry *ancestry, const struct box_spec *spec, struct box_workspace *workspace,
			const char *shown, int start);
void skip_ancestry_clear(struct skip_ancestry *ancestry);

/* The directory that skip_enter reads. Its listing tells which files are worth opening. */
struct skip_directory {
	int fd;
	const char *path; /* within the top */
	bool has_git, has_gitignore;
};

/* Returns false if the rules or the index are past their limits. Any thread may call it. */
bool skip_enter(struct skip *skip, const struct tree_top *top, const struct skip_directory *directory);
void skip_clear(struct skip *skip);

/* The bytes that it holds. */
size_t skip_size(const struct skip *skip);

/* For an entry of the directory, by its path within the top. With `files_too`, the fixed list covers files. */
enum skip_verdict skip_judge(const struct skip *skip, const char *path, bool is_directory, bool files_too);
