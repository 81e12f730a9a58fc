#include "common/spec/git-access.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/git-files.h"
#include "common/spec/mount.h"

#include <fnmatch.h>
#include <stdlib.h>

enum {
	DEEPEST_INCLUDE = 10
};

static const struct {
	const char *section, *name, *variable;
} identity[] = {
	{ "user", "name", NULL },
	{ "user", "email", NULL },
	{ "author", "name", "GIT_AUTHOR_NAME" },
	{ "author", "email", "GIT_AUTHOR_EMAIL" },
	{ "committer", "name", "GIT_COMMITTER_NAME" },
	{ "committer", "email", "GIT_COMMITTER_EMAIL" },
};

struct reader {
	json_t *git;
	const char *git_directory, *file;
	int depth;
	bool applies; /* no condition on the way to this file is false */
	GString *identity;
};

static void add_identity(GString *text, size_t row, const char *value)
{
	g_autoptr(GString) quoted = g_string_new(value);

	g_string_replace(quoted, "\\", "\\\\", 0);
	g_string_replace(quoted, "\"", "\\\"", 0);
	g_string_replace(quoted, "\n", "\\n", 0);
	g_string_append_printf(text, "[%s]\n\t%s = \"%s\"\n", identity[row].section, identity[row].name, quoted->str);
}

/* Of the conditions of includeIf, this knows the one by which people choose between their addresses. */
static bool condition_holds(const struct reader *reader, const char *key, const char *base)
{
	bool any_case = g_str_has_prefix(key, "includeif.gitdir/i:");

	if (!any_case && !g_str_has_prefix(key, "includeif.gitdir:"))
		return false;
	const char *start = strchr(key, ':') + 1;
	g_autofree char *given = g_strndup(start, strrchr(key, '.') - start);
	g_autofree char *home = realpath(g_get_home_dir(), NULL);
	g_autofree char *path = g_str_has_prefix(given, "./") ? g_strconcat(base, given + 1, NULL)
							      : box_git_config_path(given, "*", home);
	g_autofree char *pattern = g_strconcat(path, g_str_has_suffix(given, "/") ? "*" : "", NULL);

	return fnmatch(pattern, reader->git_directory, any_case ? FNM_CASEFOLD : 0) == 0;
}

static void read_file(struct reader reader, const char *path);

static void take_setting(const char *key, const char *value, void *user)
{
	const struct reader *reader = user;
	bool conditional = box_git_key_matches(key, "includeif", "path");

	if (*value && (conditional || g_str_equal(key, "include.path"))) {
		g_autofree char *base = g_path_get_dirname(reader->file);
		g_autofree char *path = box_git_config_path(value, base, g_get_home_dir());
		struct reader inner = *reader;

		inner.applies &= !conditional || condition_holds(reader, key, base);
		read_file(inner, path);
	}
	if (g_str_equal(key, "core.hookspath"))
		json_array_append_new(json_object_get(reader->git, "hooks"), box_json_text(value));
	for (size_t i = 0; reader->applies && i < G_N_ELEMENTS(identity); i++)
		if (box_git_key_matches(key, identity[i].section, identity[i].name) &&
		    strchr(key, '.') == strrchr(key, '.'))
			add_identity(reader->identity, i, value);
}

static void read_file(struct reader reader, const char *path)
{
	if (*path != '/' || reader.depth++ > DEEPEST_INCLUDE)
		return;
	reader.file = path;
	json_array_append_new(json_object_get(reader.git, "configs"), box_json_text(path));
	box_git_read_config(path, take_setting, &reader);
}

static void read_caller_config(json_t *git, const char *git_directory)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct reader reader = { git, git_directory, .applies = true, .identity = text };
	g_autofree char *usual = g_build_filename(g_get_home_dir(), ".gitconfig", NULL);
	g_autofree char *xdg = g_build_filename(g_get_user_config_dir(), "git/config", NULL);
	const char *chosen = g_getenv("GIT_CONFIG_GLOBAL");

	if (g_getenv("EMAIL"))
		add_identity(text, 1, g_getenv("EMAIL"));
	read_file(reader, g_getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig");
	if (!chosen)
		read_file(reader, xdg);
	read_file(reader, chosen ?: usual);
	for (size_t i = 0; i < G_N_ELEMENTS(identity); i++)
		if (identity[i].variable && g_getenv(identity[i].variable))
			add_identity(text, i, g_getenv(identity[i].variable));
	json_object_set_new(git, "identity", box_json_text(text->str));
}

/* By the text alone: a symlink on the way could be a command's. */
static bool names(const char *written, const char *path)
{
	g_autofree char *plain = written ? g_canonicalize_filename(written, "/") : NULL;

	return g_strcmp0(plain, path) == 0;
}

static bool file_names(const char *directory, const char *name, const char *path)
{
	g_autofree char *file = g_build_filename(directory, name, NULL), *written = box_git_read_pointer(file, "");

	return names(written, path);
}

static void take_worktree(const char *key, const char *value, void *worktree)
{
	if (g_str_equal(key, "core.worktree"))
		g_string_assign(worktree, value);
}

static bool is_repository(const char *directory)
{
	g_autofree char *head = g_build_filename(directory, "HEAD", NULL);
	g_autofree char *objects = g_build_filename(directory, "objects", NULL);

	return g_file_test(head, G_FILE_TEST_EXISTS) && g_file_test(objects, G_FILE_TEST_IS_DIR);
}

/* The repository that a git directory is part of, if that directory says that the workspace is its checkout. */
static char *confirm(const char *directory, const char *workspace)
{
	g_autofree char *pointer = g_build_filename(workspace, ".git", NULL), *parent = g_path_get_dirname(directory);
	g_autofree char *common = g_path_get_dirname(parent), *config = g_build_filename(directory, "config", NULL);
	g_autoptr(GString) worktree = g_string_new(NULL);

	if (g_str_has_suffix(parent, "/worktrees") && file_names(directory, "gitdir", pointer) &&
	    file_names(directory, "commondir", common) && is_repository(common))
		return g_steal_pointer(&common);
	g_autofree char *own_config = g_strconcat(config, ".worktree", NULL);

	box_git_read_config(config, take_worktree, worktree);
	box_git_read_config(own_config, take_worktree, worktree);
	g_autofree char *top = worktree->len ? box_git_config_path(worktree->str, directory, NULL) : NULL;

	return names(top, workspace) && is_repository(directory) ? g_strdup(directory) : NULL;
}

static void share_repository(struct box_spec *spec, const char *named, const char *directory)
{
	g_autofree char *repository = confirm(directory, spec->workspace);
	g_autoptr(GError) failure = NULL;

	/* One that holds the workspace holds the other checkouts too. */
	if (!repository || box_path_beneath(spec->workspace, repository))
		return;
	struct box_mount *mount = box_mount_check(spec, repository, NULL, spec->workspace_writable, &failure);

	if (!mount) {
		box_warn("git will not find its repository: %s", failure->message);
		return;
	}
	box_mount_free(mount);
	json_object_set_new(spec->git, "directory", json_string(repository));
	if (!g_str_equal(named, directory))
		json_object_set_new(spec->git, "pointer", json_sprintf("gitdir: %s\n", directory));
}

void box_git_describe(struct box_spec *spec)
{
	json_object_clear(spec->git);
	if (!spec->project)
		return;
	g_autofree char *pointer = g_build_filename(spec->workspace, ".git", NULL);
	g_autofree char *named =
		g_file_test(pointer, G_FILE_TEST_IS_SYMLINK) ? NULL : box_git_read_pointer(pointer, "gitdir: ");
	g_autofree char *directory = named ? realpath(named, NULL) : NULL;

	json_object_update_new(spec->git,
			       json_pack("{so s[] s[]}", "home", box_json_text(g_get_home_dir()), "configs", "hooks"));
	if (directory && !box_path_beneath(directory, spec->workspace))
		share_repository(spec, named, directory);
	read_caller_config(spec->git, json_object_get(spec->git, "directory") ? directory : pointer);
}
