#include "common/spec/autorun.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/git-files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	SHA1_SIZE = 20,
	SHA256_SIZE = 32,
	DEEPEST_INCLUDE = 10, /* git's own limit */
};

/* clang-format off */
static const char *const settings[] = {
	".envrc", ".mcp.json",
	".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua", ".dir-locals.el",
	".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".opencode", "opencode.json", ".aider.conf.yml",
	/* The hooks that these managers install run whatever these say. */
	".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
	NULL,
};

/* See githooks(5). */
static const char *const hook_names[] = {
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
	"commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update",
	"proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc",
	"post-rewrite", "sendemail-validate", "post-index-change",
	"p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
	NULL,
};

/* Settings that name no program and no other file of settings. */
static const char *const inert_keys[] = {
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
	"core.symlinks", "core.precomposeunicode", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath",
	"core.sharedrepository", "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse",
	"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.relativeworktrees",
	"user.name", "user.email", "init.defaultbranch", "commit.gpgsign", "tag.gpgsign", "gc.auto", "pull.*", "push.*",
	"color.*", "advice.*", "receive.denynonfastforwards", "lfs.repositoryformatversion",
	"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.tagopt", "remote.*.mirror", "remote.*.promisor",
	"remote.*.partialclonefilter", "branch.*.remote", "branch.*.merge", "branch.*.rebase",
	"submodule.active", "submodule.*.url", "submodule.*.active",
	NULL,
};
/* clang-format on */

struct survey {
	const struct box_spec *spec;
	box_autorun_visit *visit;
	void *user;
	GHashTable *seen;
};

struct repository {
	struct survey *survey;
	const char *top;    /* where its hooks run */
	const char *config; /* the file that is being read */
	int depth;
	bool in_own_config; /* config.worktree is being read, or what it includes */
	bool has_version, has_sha256;
	char *worktrees[2]; /* core.worktree, from config and from config.worktree */
};

char *box_autorun_host_path(const struct box_spec *spec, const char *given)
{
	g_autofree char *path = g_canonicalize_filename(given, spec->workspace);
	const char *rest = box_path_beneath(path, spec->workspace) ? NULL : box_path_beneath(path, BOX_WORKSPACE);

	return rest ? g_build_filename(spec->workspace, rest, NULL) : g_steal_pointer(&path);
}

bool box_autorun_is_unprotected(const struct box_spec *spec, const char *path)
{
	for (char **given = spec->unprotect; given && *given; given++) {
		g_autofree char *lifted = box_autorun_host_path(spec, *given);

		if (box_path_beneath(path, lifted))
			return true;
	}
	return false;
}

static bool is_new(struct survey *survey, const char *what, const char *path, const char *top)
{
	return g_hash_table_add(survey->seen, g_strjoin("\n", what, path, top, NULL));
}

/* Returns whether something is there, and is to be followed. */
static bool offer_item(const struct survey *survey, struct box_autorun item, const char *path)
{
	item.route = box_route_trace(path);
	bool follow = !box_autorun_is_unprotected(survey->spec, path) &&
		      !box_autorun_is_unprotected(survey->spec, item.route.resolved) &&
		      survey->visit(&item, survey->user) && !item.route.failure;

	box_route_clear(&item.route);
	return follow;
}

static bool offer(const struct survey *survey, enum box_autorun_kind kind, const char *path)
{
	return offer_item(survey, (struct box_autorun){ .kind = kind }, path);
}

static bool has(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	struct stat st;

	return lstat(path, &st) == 0;
}

static GPtrArray *list(const char *path)
{
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? NULL : box_list_directory(fd);
}

/* A hook is often a symlink to a script that is under version control. */
static void survey_hooks(struct survey *survey, const char *path)
{
	g_autoptr(GPtrArray) names = offer(survey, BOX_AUTORUN_HOOKS, path) ? list(path) : NULL;

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *hook = g_build_filename(path, names->pdata[i], NULL);

		if (!g_str_has_suffix(hook, ".sample") && g_file_test(hook, G_FILE_TEST_IS_SYMLINK))
			offer(survey, BOX_AUTORUN_HOOKS, hook);
	}
}

/* A directory in which commands or git must write cannot be read-only, so there each hook stands for itself. */
static void survey_hooks_path(const struct repository *repository, const char *path)
{
	struct survey *survey = repository->survey;
	g_autofree char *real = realpath(path, NULL), *top = real ? realpath(repository->top, NULL) : NULL;

	if (!top || (!box_path_beneath(top, real) && !box_path_beneath(survey->spec->workspace, real))) {
		survey_hooks(survey, path);
		return;
	}
	for (const char *const *name = hook_names; *name; name++) {
		g_autofree char *hook = g_build_filename(path, *name, NULL);

		if (!g_file_test(hook, G_FILE_TEST_IS_DIR))
			offer(survey, BOX_AUTORUN_HOOKS, hook);
	}
}

/* git takes these from no included file, and the format only from the main one. */
static void take_layout(const char *key, const char *value, void *user)
{
	struct repository *repository = user;

	if (g_str_equal(key, "core.worktree")) {
		g_free(repository->worktrees[repository->in_own_config]);
		repository->worktrees[repository->in_own_config] = g_strdup(value);
	}
	if (repository->in_own_config)
		return;
	if (g_str_equal(key, "core.repositoryformatversion"))
		repository->has_version = g_str_equal(value, "1");
	if (g_str_equal(key, "extensions.objectformat"))
		repository->has_sha256 = g_str_equal(value, "sha256");
}

static void survey_config(struct repository *repository, const char *path);

static void take_setting(const char *key, const char *value, void *user)
{
	struct repository *repository = user;
	const char *home = box_json_string(repository->survey->spec->git, "home");

	if (repository->depth == 1)
		take_layout(key, value, repository);
	if (*value && g_str_equal(key, "core.hookspath")) {
		g_autofree char *path = box_git_config_path(value, repository->top, home);

		survey_hooks_path(repository, path);
	} else if (g_str_equal(key, "core.fsmonitor")) {
		g_autofree char *path = box_git_config_path(value, repository->top, home);

		if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
			offer(repository->survey, BOX_AUTORUN_SETTINGS, path);
	} else if (*value && (g_str_equal(key, "include.path") || box_git_key_matches(key, "includeif", "path"))) {
		g_autofree char *base = g_path_get_dirname(repository->config);
		g_autofree char *path = box_git_config_path(value, base, home);

		survey_config(repository, path);
	}
}

static void survey_config(struct repository *repository, const char *path)
{
	const char *outer = repository->config;

	if (repository->depth > DEEPEST_INCLUDE || !offer(repository->survey, BOX_AUTORUN_CONFIG, path))
		return;
	repository->config = path;
	repository->depth++;
	if (repository->depth == 1 || is_new(repository->survey, "include", path, repository->top))
		box_git_read_config(path, take_setting, repository);
	repository->depth--;
	repository->config = outer;
}

static void survey_config_in(struct repository *repository, const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	if (box_autorun_is_unprotected(repository->survey->spec, path))
		box_git_read_config(path, take_layout, repository);
	else
		survey_config(repository, path);
}

static void survey_checkout(struct survey *survey, const char *top);
static void survey_git_directory(struct survey *survey, const char *path, const char *top);

/* These are also the submodules that are not checked out now. A name may have slashes in it. */
static void survey_modules(struct survey *survey, const char *parent)
{
	g_autoptr(GPtrArray) names = list(parent);

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);

		if (has(path, "HEAD"))
			survey_git_directory(survey, path, NULL);
		else if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK))
			survey_modules(survey, path);
	}
}

/* One whose checkout is gone is left for `git worktree prune`. */
static void survey_worktrees(struct survey *survey, const char *common)
{
	g_autofree char *parent = g_build_filename(common, "worktrees", NULL);
	g_autoptr(GPtrArray) names = list(parent);

	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *path = g_build_filename(parent, names->pdata[i], NULL);
		g_autofree char *back = g_build_filename(path, "gitdir", NULL);
		g_autofree char *pointer = box_git_read_pointer(back, "");
		g_autofree char *top = pointer ? g_path_get_dirname(pointer) : NULL;

		if (!top || !has(top, ".git") || !offer(survey, BOX_AUTORUN_SETTINGS, back))
			continue;
		survey_checkout(survey, top);
		survey_git_directory(survey, path, NULL);
	}
}

static void survey_gitlinks(struct survey *survey, const GPtrArray *paths, const char *checkout)
{
	for (guint i = 0; i < paths->len; i++) {
		g_autofree char *top = g_build_filename(checkout, paths->pdata[i], NULL);

		if (has(top, ".git"))
			survey_checkout(survey, top);
	}
}

static void survey_index(const struct repository *repository, const char *directory, const char *top)
{
	struct survey *survey = repository->survey;
	struct box_autorun item = { top ? BOX_AUTORUN_INDEX : BOX_AUTORUN_OTHER_INDEX,
				    .hash_size = repository->has_version && repository->has_sha256 ? SHA256_SIZE
												   : SHA1_SIZE };
	g_autoptr(GPtrArray) paths = top ? box_git_list_gitlinks(directory, item.hash_size) : NULL;
	g_autofree char *index = g_build_filename(directory, "index", NULL);
	bool first = is_new(survey, "index", directory, NULL);

	if (!paths && (top || first))
		offer_item(survey, item, index);
	if (paths)
		survey_gitlinks(survey, paths, top);
	for (size_t i = 0; paths && i < G_N_ELEMENTS(repository->worktrees); i++) {
		const char *named = repository->worktrees[i];
		g_autofree char *other = named ? box_git_config_path(named, directory, NULL) : NULL;

		if (other)
			survey_gitlinks(survey, paths, other);
	}
}

static void offer_existing(const struct survey *survey, enum box_autorun_kind kind, const char *directory,
			   const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	if (has(path, NULL))
		offer(survey, kind, path);
}

static void survey_unfinished(const struct survey *survey, const char *directory)
{
	offer_existing(survey, BOX_AUTORUN_STRATEGY, directory, "sequencer/opts");
	if (!has(directory, "rebase-merge"))
		return;
	offer_existing(survey, BOX_AUTORUN_STEPS, directory, "rebase-merge/git-rebase-todo");
	offer_existing(survey, BOX_AUTORUN_STRATEGY, directory, "rebase-merge/strategy");
}

/* `top` is its checkout, or NULL. */
static void survey_git_directory(struct survey *survey, const char *path, const char *top)
{
	g_autofree char *real = realpath(path, NULL);

	if (!real || !is_new(survey, "directory", real, top))
		return;
	struct repository repository = { .survey = survey, .top = top ?: path };
	g_autofree char *pointer = g_build_filename(path, "commondir", NULL);
	g_autofree char *named =
		offer(survey, BOX_AUTORUN_COMMONDIR, pointer) ? box_git_read_pointer(pointer, "") : NULL;
	const char *common = named ?: path;
	g_autofree char *hooks = g_build_filename(common, "hooks", NULL),
			*modules = g_build_filename(path, "modules", NULL);
	size_t i;
	json_t *value;

	survey_config_in(&repository, common, "config");
	repository.in_own_config = true;
	survey_config_in(&repository, path, "config.worktree");
	survey_hooks(survey, hooks);
	json_array_foreach (json_object_get(survey->spec->git, "hooks"), i, value)
		take_setting("core.hookspath", json_string_value(value), &repository);
	survey_index(&repository, real, top);
	g_free(repository.worktrees[0]);
	g_free(repository.worktrees[1]);
	survey_unfinished(survey, path);
	survey_modules(survey, modules);
	if (named)
		survey_git_directory(survey, named, NULL);
	else
		survey_worktrees(survey, path);
}

static void survey_checkout(struct survey *survey, const char *top)
{
	g_autofree char *real = realpath(top, NULL), *path = g_build_filename(top, ".git", NULL);
	struct stat st;

	if (!real || !box_path_beneath(real, survey->spec->workspace) || !is_new(survey, "checkout", real, NULL) ||
	    box_autorun_is_unprotected(survey->spec, path) || stat(path, &st) < 0)
		return;
	if (S_ISDIR(st.st_mode)) {
		survey_git_directory(survey, path, top);
	} else if (offer(survey, BOX_AUTORUN_POINTER, path)) {
		g_autofree char *named = box_git_read_pointer(path, "gitdir: ");

		if (named)
			survey_git_directory(survey, named, top);
	}
}

/* The workspace may be a part of a checkout, and hold that one's hooks or submodules. */
static void survey_enclosing(struct survey *survey)
{
	g_autofree char *top = g_strdup(survey->spec->workspace);

	for (char *slash; (slash = strrchr(top, '/')) && slash > top;) {
		*slash = '\0';
		if (!has(top, ".git"))
			continue;
		g_autofree char *path = g_build_filename(top, ".git", NULL);
		g_autofree char *named = box_git_read_pointer(path, "gitdir: ");

		survey_git_directory(survey, named ?: path, top);
		return;
	}
}

void box_autorun_survey(const struct box_spec *spec, box_autorun_visit *visit, void *user)
{
	if (!spec->project || !spec->workspace)
		return;
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct survey survey = { spec, visit, user, seen };
	const char *top = spec->workspace;
	size_t i;
	json_t *file;

	for (const char *const *name = settings; *name; name++)
		offer_existing(&survey, BOX_AUTORUN_SETTINGS, top, *name);
	json_array_foreach (json_object_get(spec->git, "configs"), i, file)
		offer(&survey, BOX_AUTORUN_CONFIG, json_string_value(file));
	survey_checkout(&survey, top);
	survey_enclosing(&survey);
	/* Where .git is missing or damaged, git tries the directory itself as a bare repository. */
	if (has(top, "HEAD") && (has(top, "refs") || has(top, "commondir")))
		survey_git_directory(&survey, top, top);
}

struct verdict {
	const char *workspace, *directory;
	bool inert;
};

static void judge_setting(const char *key, const char *value, void *user)
{
	struct verdict *verdict = user;

	if (g_str_equal(key, "core.worktree")) {
		g_autofree char *path = box_git_config_path(value, verdict->directory, NULL);
		g_auto(BoxRoute) route = box_route_trace(path);

		verdict->inert &= box_path_beneath(route.resolved, verdict->workspace) != NULL;
		return;
	}
	for (const char *const *pattern = inert_keys; *pattern; pattern++)
		if (g_pattern_match_simple(*pattern, key) && !g_str_has_prefix(value, "ext::"))
			return;
	verdict->inert = false;
}

static bool has_only_samples(const char *path)
{
	g_autoptr(GPtrArray) names = list(path);

	for (guint i = 0; names && i < names->len; i++)
		if (!g_str_has_suffix(names->pdata[i], ".sample"))
			return false;
	return names != NULL;
}

static bool is_worktree_commondir(const char *path, const char *directory)
{
	g_autofree char *named = box_git_read_pointer(path, ""), *usual = g_build_filename(directory, "../..", NULL);
	g_autofree char *parent = g_path_get_dirname(directory);

	/* It is empty while git writes it. */
	return g_str_has_suffix(parent, "/worktrees") &&
	       (g_strcmp0(named, usual) == 0 || g_strcmp0(named, directory) == 0);
}

static void judge_option(const char *key, const char *value, void *inert)
{
	*(bool *)inert &= !g_str_equal(key, "options.strategy") || !strchr(value, '/');
}

/* git runs git-merge-NAME, which with a slash in it is a file in the checkout. */
static bool has_plain_strategy(const char *path)
{
	bool inert = true;

	if (g_str_has_suffix(path, "/opts"))
		return box_git_read_config(path, judge_option, &inert) && inert;
	g_auto(GStrv) lines = box_git_read_lines(path);

	for (char **line = lines; line && *line; line++)
		inert &= !strchr(*line, '/');
	return lines && inert;
}

bool box_autorun_is_inert(const struct box_spec *spec, const struct box_autorun *item)
{
	const char *path = item->route.resolved;
	g_autofree char *directory = g_path_get_dirname(path);
	struct verdict verdict = { spec->workspace, directory, true };

	if (item->kind == BOX_AUTORUN_CONFIG)
		return box_git_read_config(path, judge_setting, &verdict) && verdict.inert;
	if (item->kind == BOX_AUTORUN_HOOKS)
		return has_only_samples(path);
	if (item->kind == BOX_AUTORUN_STRATEGY)
		return has_plain_strategy(path);
	if (item->kind == BOX_AUTORUN_COMMONDIR)
		return is_worktree_commondir(path, directory);
	g_autoptr(GPtrArray) gitlinks =
		item->kind == BOX_AUTORUN_OTHER_INDEX ? box_git_list_gitlinks(directory, item->hash_size) : NULL;

	return gitlinks || box_autorun_is_mountable(item);
}

struct search {
	const char *path, *workspace;
	char *holder;
};

static bool match(const struct box_autorun *item, void *user)
{
	struct search *search = user;

	if (!search->holder && box_path_beneath(search->path, item->route.resolved) &&
	    !box_path_beneath(search->workspace, item->route.resolved))
		search->holder = g_strdup(item->route.resolved);
	return true;
}

char *box_autorun_find(const struct box_spec *spec, const char *path)
{
	struct search search = { path, spec->workspace, NULL };
	const char *inside = box_path_beneath(path, spec->workspace);

	box_autorun_survey(spec, match, &search);
	if (search.holder || !inside || box_autorun_is_unprotected(spec, path))
		return search.holder;
	g_autofree char *lower = g_ascii_strdown(inside, -1), *names = g_strconcat("/", lower, "/", NULL);
	bool in_git = strstr(names, "/.git/") && !g_str_has_suffix(names, "/.git/info/exclude/");

	return in_git || g_str_equal(inside, "HEAD") ? g_strdup(path) : NULL;
}
