/* It does not use common/base/walk, which follows no link: a link to a shared directory is copied as that directory. */
#include "box-skill/install/copy.h"

#include "common/base/file.h"
#include "common/skills/skill.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#define BENEATH (RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS)

struct copy {
	struct box_tree_writer *tree;
	int source, package;
	const char *path, *label;
	GPtrArray *links; /* those that were kept */
};

/* The directories on the way down. Meeting one again would make the copy endless. */
struct trail {
	struct stat directory;
	const struct trail *outer;
};

/* A virtual environment works only where it was made. */
static bool is_left_out(const char *name)
{
	return box_skill_is_litter(name) || g_str_equal(name, ".venv");
}

/* The kernel cannot say where a dangling link would lead, so that one may only climb before it descends. */
static bool stays_inside(int package, const char *path, const char *target)
{
	BOX_AUTO_FD int fd = box_openat2(package, path, O_PATH, 0, BENEATH);

	if (fd >= 0 || errno != ENOENT)
		return fd >= 0;
	while (g_str_has_prefix(target, "../"))
		target += 3;
	return !strstr(target, "/..");
}

static bool refuse_link(const struct copy *copy, const char *path, const char *target, GError **error)
{
	return box_fail(error, BOX_BAD_SKILL, "put the file itself in the link's place",
			"%s/%s is a link that leaves the package, or loops: it leads to %s", copy->label, path, target);
}

static bool copy_entry(struct copy *copy, int entry, const char *path, bool borrowed, const struct trail *trail,
		       GError **error);

/* Skills in a collection share files through links. Installed apart, each needs a copy of its own. */
static bool copy_link(struct copy *copy, int link, const char *path, bool borrowed, const struct trail *trail,
		      GError **error)
{
	g_autofree char *target = box_read_link(link, "") ?: g_strdup("");

	if (!borrowed && stays_inside(copy->package, path, target)) {
		g_ptr_array_add(copy->links, g_strdup(path));
		return box_tree_symlink(copy->tree, path, target, error);
	}
	g_autofree char *in_source = g_build_filename(copy->path, path, NULL);
	BOX_AUTO_FD int shared = box_openat2(copy->source, in_source, O_PATH, 0, BENEATH);

	if (shared < 0)
		return refuse_link(copy, path, target, error);
	return copy_entry(copy, shared, path, true, trail, error);
}

static bool copy_directory(struct copy *copy, int directory, const char *path, bool borrowed, const struct trail *trail,
			   GError **error)
{
	for (const struct trail *outer = trail->outer; outer; outer = outer->outer)
		if (box_same_file(&outer->directory, &trail->directory))
			return box_fail(error, BOX_BAD_SKILL, NULL,
					"%s/%s leaves the package: it leads back into it, or is the store itself",
					copy->label, path);
	g_autoptr(GPtrArray) names = box_list_directory(directory);

	if (!names)
		return box_fail_errno(error, "cannot list %s/%s", copy->label, path);
	BOX_AUTO_FD int made = box_tree_directory(copy->tree, *path ? path : ".", error);

	if (made < 0)
		return false;
	if (*path && !(trail->directory.st_mode & S_IXOTH) && fchmod(made, S_IRWXU) < 0)
		return box_fail_errno(error, "cannot keep %s/%s private", copy->label, path);
	box_close_fd(&made);
	for (guint i = 0; i < names->len; i++) {
		if (is_left_out(names->pdata[i]))
			continue;
		g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
		BOX_AUTO_FD int entry = openat(directory, names->pdata[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);

		if (!copy_entry(copy, entry, inner, borrowed, trail, error))
			return false;
	}
	return true;
}

/* `entry` is an O_PATH descriptor, so what is opened for reading is the very file whose type was checked. */
static bool copy_entry(struct copy *copy, int entry, const char *path, bool borrowed, const struct trail *trail,
		       GError **error)
{
	struct stat st;

	if (entry < 0 || fstat(entry, &st) < 0)
		return box_fail_errno(error, "cannot open %s/%s", copy->label, path);
	if (S_ISDIR(st.st_mode))
		return copy_directory(copy, entry, path, borrowed, &(struct trail){ st, trail }, error);
	if (S_ISLNK(st.st_mode))
		return copy_link(copy, entry, path, borrowed, trail, error);
	if (!S_ISREG(st.st_mode))
		return box_fail(error, BOX_NOT_A_FILE, "a skill holds only files, directories and links",
				"%s/%s is a device, a FIFO or a socket", copy->label, path);
	g_autofree char *same_file = g_strdup_printf("/proc/self/fd/%d", entry);
	BOX_AUTO_FD int file = open(same_file, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return box_fail_errno(error, "cannot read %s/%s", copy->label, path);
	return box_tree_copy(copy->tree, path, file, st.st_mode & 0111, error);
}

bool copy_package(struct box_tree_writer *tree, int source, const char *path, const char *label, int store,
		  GError **error)
{
	g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(g_free);
	struct trail outermost = { 0 };

	if (fstat(store, &outermost.directory) < 0)
		return box_fail_errno(error, "cannot use the store");
	BOX_AUTO_FD int package = box_openat2(source, path, O_PATH | O_DIRECTORY, 0, BENEATH);
	struct copy copy = { tree, source, package, path, label, links };

	if (!copy_entry(&copy, package, "", false, &outermost, error))
		return false;
	/* The source may have changed between two looks at it. The copy cannot. */
	for (guint i = 0; i < links->len; i++) {
		g_autofree char *target = box_read_link(tree->root, links->pdata[i]) ?: g_strdup("");

		if (!stays_inside(tree->root, links->pdata[i], target))
			return refuse_link(&copy, links->pdata[i], target, error);
	}
	return true;
}
