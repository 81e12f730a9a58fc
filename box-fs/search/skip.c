#include "box-fs/search/skip.h"
#include "box-fs/search/scan.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <linux/openat2.h>

static bool is_on_fixed_list(const char *name)
{
	static const char *const names[] = { ".git", "node_modules", "__pycache__", ".venv",
					     "venv", ".tox",         "dist",        "build" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (name[0] == names[i][0] && g_str_equal(name, names[i]))
			return true;
	return false;
}

/* The nearest file that has a ruling decides. */
static enum ruling apply_rules(const struct skip *skip, const char *path, bool is_directory)
{
	for (;; skip = skip->parent) {
		const char *relative = path + skip->path_length + 1;
		enum ruling ruling = skip->rules ? ignore_rules_apply(skip->rules, relative, is_directory) : NO_RULING;

		if (ruling == NO_RULING && skip->excludes)
			ruling = ignore_rules_apply(skip->excludes, relative, is_directory);
		if (ruling != NO_RULING || skip->is_top)
			return ruling;
	}
}

enum skip_verdict skip_judge(const struct skip *skip, const char *path, bool is_directory, bool files_too)
{
	const char *name = path + skip->path_length + 1;

	if (!skip->repository)
		return (is_directory || files_too) && is_on_fixed_list(name) ? ENTRY_SKIPPED : ENTRY_KEPT;
	if (g_str_equal(name, ".git"))
		return ENTRY_SKIPPED;
	if (skip->waived)
		return ENTRY_KEPT;
	enum ruling ruling = skip->ignored ? RULED_OUT : apply_rules(skip, path, is_directory);

	if (ruling != RULED_OUT)
		return ruling == RULES_TOO_COSTLY ? ENTRY_TOO_COSTLY : ENTRY_KEPT;
	return tracked_has(skip->repository->tracked, path + skip->top_length + 1) ? ENTRY_TRACKED : ENTRY_SKIPPED;
}

/* Takes over the text, which may be NULL. */
static bool add_rules(struct skip *skip, GString *text, struct ignore_rules **rules)
{
	if (!text)
		return true;
	skip->rule_bytes += text->len;
	skip->rule_lines += count_newlines(text->str, text->str + text->len);
	if (skip->rule_bytes > RULES_MAX_MIB << 20 || skip->rule_lines > RULES_MAX_LINES) {
		g_string_free(text, TRUE);
		return false;
	}
	*rules = ignore_rules_parse(text, skip->repository->any_case);
	return true;
}

/* A rule such as the * in a virtual environment's own .gitignore ignores the directory in all but name. */
static bool ignores_any_name(const struct skip *skip, const char *path)
{
	g_autofree char *unheard_of = g_strconcat(path, "/\x01", NULL);

	return apply_rules(skip, unheard_of, true) == RULED_OUT;
}

static void inherit(struct skip *skip, const struct skip *parent)
{
	skip->repository = parent->repository;
	skip->top_length = parent->top_length;
	skip->rule_bytes = parent->rule_bytes;
	skip->rule_lines = parent->rule_lines;
	skip->waived = parent->waived || (skip->named && skip->ignored);
}

bool skip_enter(struct skip *skip, const struct tree_top *top, const struct skip_directory *directory)
{
	bool too_large = false;

	skip->path_length = strlen(directory->path);
	skip->repository = directory->has_git ? repository_read(top, directory->path) : NULL;
	if (skip->repository) {
		skip->is_top = true;
		skip->ignored = false;
		skip->top_length = skip->path_length;
		too_large = skip->repository->too_large ||
			    !add_rules(skip, g_steal_pointer(&skip->repository->excludes), &skip->excludes);
	} else if (skip->parent) {
		inherit(skip, skip->parent);
	}
	if (!skip->repository || skip->ignored || skip->waived)
		return true;
	GString *text =
		directory->has_gitignore ? read_git_file(directory->fd, ".gitignore", RULES_MAX_MIB, &too_large) : NULL;

	if (!add_rules(skip, text, &skip->rules) || too_large)
		return false;
	skip->waived = skip->named && !skip->is_top && ignores_any_name(skip, directory->path);
	return true;
}

void skip_clear(struct skip *skip)
{
	g_clear_pointer(&skip->rules, ignore_rules_free);
	g_clear_pointer(&skip->excludes, ignore_rules_free);
	if (skip->is_top)
		g_clear_pointer(&skip->repository, repository_free);
}

size_t skip_size(const struct skip *skip)
{
	return (skip->rules || skip->excludes ? skip->rule_bytes : 0) +
	       (skip->is_top && skip->repository->tracked ? tracked_size(skip->repository->tracked) : 0);
}

/*
 * The top is the highest directory on the start's path that really holds it: not the workspace, for a start in a mount.
 * It is the last to be opened, so root is left with the rights that the start needs.
 */
static void find_top(struct skip_ancestry *ancestry, struct box_workspace *workspace, const char *shown, int start)
{
	g_autofree char *start_real = box_path_of(start);

	for (const char *end = shown; start_real && *end;) {
		end = strchrnul(end + 1, '/');
		g_autofree char *name = g_strndup(shown, end - shown);
		struct stat st;
		BOX_AUTO_FD int fd = box_workspace_open_existing(workspace, name, &st, NULL, NULL);
		g_autofree char *real = fd < 0 ? NULL : box_path_of(fd);
		const char *rest = real ? box_path_beneath(start_real, real) : NULL;

		if (!rest)
			continue;
		ancestry->start = g_strconcat(*rest ? "/" : "", rest, NULL);
		ancestry->top.fd = g_steal_fd(&fd);
		ancestry->top.shown = g_steal_pointer(&name);
		ancestry->top.real = g_steal_pointer(&real);
		return;
	}
	/* It has been moved meanwhile. No git directory can be opened, so the fixed list applies. */
	ancestry->start = g_strdup("");
	ancestry->top.shown = g_strdup(shown);
	ancestry->top.real = g_strdup(shown);
}

void skip_ancestry_read(struct skip_ancestry *ancestry, const struct box_spec *spec, struct box_workspace *workspace,
			const char *shown, int start)
{
	*ancestry = (struct skip_ancestry){ .top = { .spec = spec, .fd = -1 } };
	find_top(ancestry, workspace, shown, start);
	for (const char *end = ancestry->start; *end && !ancestry->too_large;) {
		g_autofree char *path = g_strndup(ancestry->start, end - ancestry->start);
		BOX_AUTO_FD int fd = box_openat2(ancestry->top.fd, *path ? path + 1 : ".", O_PATH | O_DIRECTORY, 0,
						 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
		struct skip *skip = g_new(struct skip, 1);

		*skip = (struct skip){ .parent = ancestry->parent, .ignored = ancestry->start_ignored };
		ancestry->parent = skip;
		ancestry->too_large =
			!skip_enter(skip, &ancestry->top, &(struct skip_directory){ fd, path, true, true });
		end = strchrnul(end + 1, '/');
		g_autofree char *child = g_strndup(ancestry->start, end - ancestry->start);

		ancestry->start_ignored = !ancestry->too_large && skip_judge(skip, child, true, false) != ENTRY_KEPT;
	}
}

void skip_ancestry_clear(struct skip_ancestry *ancestry)
{
	if (!ancestry->start)
		return;
	for (struct skip *skip; (skip = ancestry->parent); g_free(skip)) {
		ancestry->parent = skip->parent;
		skip_clear(skip);
	}
	box_close_fd(&ancestry->top.fd);
	g_free(ancestry->top.shown);
	g_free(ancestry->top.real);
	g_free(ancestry->start);
}
