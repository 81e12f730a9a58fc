#include "box-fs/search/repository.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/git-files.h"

#include <fcntl.h>
#include <linux/openat2.h>

#define CONFINED (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

enum {
	SMALL_FILE_MIB = 4,
	SHA1_SIZE = 20,
	SHA256_SIZE = 32,
};

struct reading {
	struct repository *repository;
	int directory;
	size_t hash_size;
};

GString *read_git_file(int directory, const char *name, size_t limit_mib, bool *too_large)
{
	BOX_AUTO_FD int found = box_openat2(directory, name, O_PATH, 0, CONFINED);
	struct stat st;

	if (found < 0 || fstat(found, &st) < 0 || !S_ISREG(st.st_mode))
		return NULL;
	if ((size_t)st.st_size > limit_mib << 20) {
		*too_large = true;
		return NULL;
	}
	BOX_AUTO_FD int fd = box_reopen(found, O_RDONLY);

	return fd < 0 ? NULL : box_read_all(fd, limit_mib << 20);
}

/* Beyond the tree, only the repository that the sandbox was given for a worktree or a submodule is opened. */
static int open_host_directory(const struct tree_top *top, const char *path)
{
	const char *rest = box_path_beneath(path, top->real);

	if (rest)
		return box_openat2(top->fd, *rest ? rest : ".", O_PATH | O_DIRECTORY, 0, CONFINED);
	const char *given = box_json_string(top->spec->git, "directory");

	if (!given || !box_path_beneath(path, given))
		return -1;
	return box_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

/* The host path that a file such as .git or commondir holds after `prefix`, or NULL. `base` is the directory's. */
static char *follow_pointer(const struct tree_top *top, int directory, const char *base, const char *name,
			    const char *prefix)
{
	g_autoptr(GString) text = read_git_file(directory, name, SMALL_FILE_MIB, &(bool){ false });

	if (!text || !g_str_has_prefix(text->str, prefix))
		return NULL;
	const char *named = g_strchomp(text->str + strlen(prefix)), *inside = box_path_beneath(named, top->shown);

	return inside ? g_canonicalize_filename(inside, top->real) : g_canonicalize_filename(named, base);
}

static void take_setting(const char *key, const char *value, void *data)
{
	struct reading *reading = data;

	if (g_str_equal(key, "extensions.objectformat"))
		reading->hash_size = g_str_equal(value, "sha256") ? SHA256_SIZE : SHA1_SIZE;
	else if (g_str_equal(key, "core.ignorecase"))
		reading->repository->any_case = !*value || strchr("tTyY1", *value) || !g_ascii_strcasecmp(value, "on");
}

static GString *read_index_file(const char *name, void *data)
{
	struct reading *reading = data;

	return read_git_file(reading->directory, name, TRACKED_MAX_MIB, &reading->repository->too_large);
}

/* One that is out of reach gives no excludes and no tracked paths. */
static struct repository *read_git_directory(const struct tree_top *top, int directory, const char *path)
{
	struct repository *repository = g_new0(struct repository, 1);
	struct reading reading = { repository, directory, SHA1_SIZE };
	g_autofree char *common_path = follow_pointer(top, directory, path, "commondir", "");
	BOX_AUTO_FD int common = open_host_directory(top, common_path ?: path);
	g_autoptr(GString) config = read_git_file(common, "config", SMALL_FILE_MIB, &repository->too_large);

	box_git_parse_config(config, take_setting, &reading);
	repository->excludes = read_git_file(common, "info/exclude", RULES_MAX_MIB, &repository->too_large);
	repository->tracked = tracked_read(read_index_file, &reading, reading.hash_size);
	repository->too_large |= !repository->tracked;
	return repository;
}

struct repository *repository_read(const struct tree_top *top, const char *path)
{
	g_autofree char *base = g_strconcat(top->real, path, NULL), *usual = g_strconcat(base, "/.git", NULL);
	BOX_AUTO_FD int checkout = open_host_directory(top, base);
	g_autofree char *named = follow_pointer(top, checkout, base, ".git", "gitdir: ");
	BOX_AUTO_FD int directory = open_host_directory(top, named ?: usual);
	struct stat st;

	if (!named && fstatat(directory, "HEAD", &st, AT_SYMLINK_NOFOLLOW) < 0)
		return NULL;
	return read_git_directory(top, directory, named ?: usual);
}

void repository_free(struct repository *repository)
{
	g_clear_pointer(&repository->tracked, tracked_free);
	if (repository->excludes)
		g_string_free(repository->excludes, TRUE);
	g_free(repository);
}
