#include "box-skill/langbot/package.h"

#include "box-skill/document.h"
#include "common/base/file.h"
#include "common/base/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>

#define BENEATH (RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS)

int package_open(const struct box_skill *skill, GError **error)
{
	int package = box_openat2(AT_FDCWD, skill->path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	if (package < 0)
		box_fail_errno(error, "cannot open %s", skill->path);
	return package;
}

static bool refuse_path(const char *path, GError **error)
{
	if (errno == EXDEV)
		return box_fail(error, BOX_OUTSIDE_WORKSPACE, NULL, "%s leads outside the skill's package", path);
	return box_fail_errno(error, "cannot open %s in the skill", path);
}

int package_find(int package, const char *path, struct stat *st, GError **error)
{
	BOX_AUTO_FD int fd = box_openat2(package, path, O_PATH, 0, BENEATH);

	return (fd >= 0 && fstat(fd, st) == 0) || refuse_path(path, error) ? g_steal_fd(&fd) : -1;
}

/* What a write changes is a symlink's target. The result is only a name, and is resolved beneath the package again. */
static char *follow(int package, const char *path, GError **error)
{
	BOX_AUTO_FD int fd = box_openat2(package, path, O_PATH, 0, BENEATH);

	if (fd < 0)
		return errno == ENOENT || refuse_path(path, error) ? g_strdup(path) : NULL;
	g_autofree char *root = box_path_of(package);
	g_autofree char *real = box_path_of(fd);
	const char *inner = root && real ? box_path_beneath(real, root) : NULL;

	/* A file that another writer has just replaced has no name to go by. */
	return g_strdup(inner && *inner && !g_str_has_suffix(inner, " (deleted)") ? inner : path);
}

bool package_write(int package, const char *path, const struct box_change *change, GError **error)
{
	g_autofree char *real = follow(package, path, error);

	if (!real)
		return false;
	g_autofree char *parent = g_path_get_dirname(real);
	g_autofree char *leaf = g_path_get_basename(real);
	BOX_AUTO_FD int directory = box_make_directories(package, parent, 0777, BENEATH);

	if (directory < 0)
		return refuse_path(path, error);
	return box_change_file(directory, leaf, path, change, error) &&
	       (box_sync_path_to(directory) || box_fail_errno(error, "cannot write %s to disk", path));
}

bool package_edit(int package, json_t *changes, GError **error)
{
	g_autofree char *entry = box_skill_find_entry(package);

	if (!entry)
		return box_fail(error, BOX_BAD_SKILL, NULL, "the directory holds no SKILL.md");
	if (!package_write(package, entry, &(struct box_change){ .edit = skill_document_change, .user = changes },
			   error))
		return false;
	/* LangBot knows only these two spellings. */
	return g_str_equal(entry, "SKILL.md") || g_str_equal(entry, "skill.md") ||
	       (renameat(package, entry, package, "SKILL.md") == 0 && box_sync_directory(package)) ||
	       box_fail_errno(error, "cannot rename %s", entry);
}
