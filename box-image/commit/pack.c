#include "box-image/commit/pack.h"

#include "common/base/file.h"
#include "common/base/walk.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define WHITEOUT ".wh."

struct directory {
	char *path;
	struct stat st;
	bool opaque;
};

struct packing {
	struct archive *tar;
	struct archive_entry_linkresolver *links;
	char *const *omitted;
	GArray *waiting; /* of struct directory: those that are written only if something in them is */
};

static bool fail_changed(const char *path, GError **error)
{
	return box_fail(error, BOX_BUSY, "wait until the session's commands have ended, and try again",
			"%s changed while it was being read", path);
}

static bool fail_reading(const char *path, GError **error)
{
	if (errno == ENOENT || errno == ELOOP || errno == ENOTDIR || errno == ESTALE || errno == EINVAL)
		return fail_changed(path, error);
	return box_fail_errno(error, "cannot read %s", path);
}

static bool fail_writing(const struct packing *packing, const char *path, GError **error)
{
	return box_fail(error, BOX_FAILED, NULL, "cannot pack %s: %s", path, archive_error_string(packing->tar));
}

/* Returns how many bytes must follow, which is none for a second link to a file; or -1. */
static gint64 write_header(struct packing *packing, const char *path, const struct stat *st, const char *target,
			   GError **error)
{
	struct archive_entry *entry = archive_entry_new(), *spare = NULL;

	archive_entry_copy_stat(entry, st);
	archive_entry_copy_pathname(entry, path + 1);
	archive_entry_copy_symlink(entry, target);
	archive_entry_set_perm(entry, st->st_mode & 01777);
	archive_entry_set_uid(entry, 0);
	archive_entry_set_gid(entry, 0);
	if (S_ISREG(st->st_mode))
		archive_entry_linkify(packing->links, &entry, &spare);
	gint64 size = S_ISREG(st->st_mode) && !archive_entry_hardlink(entry) ? st->st_size : 0;

	archive_entry_set_size(entry, size);
	bool written = archive_write_header(packing->tar, entry) == ARCHIVE_OK || fail_writing(packing, path, error);

	archive_entry_free(entry);
	return written ? size : -1;
}

static bool write_whiteout(struct packing *packing, const char *directory, const char *name, GError **error)
{
	g_autofree char *marker = g_strconcat(WHITEOUT, name, NULL), *path = g_build_filename(directory, marker, NULL);

	return write_header(packing, path, &(struct stat){ .st_mode = S_IFREG, .st_nlink = 1 }, NULL, error) == 0;
}

static bool write_directory(struct packing *packing, const struct directory *directory, GError **error)
{
	return write_header(packing, directory->path, &directory->st, NULL, error) == 0 &&
	       (!directory->opaque || write_whiteout(packing, directory->path, WHITEOUT ".opq", error));
}

/* The walk is depth first, so it has left any other that waits. */
static bool write_parents(struct packing *packing, const char *path, GError **error)
{
	for (guint i = 0; i < packing->waiting->len; i++) {
		const struct directory *directory = &g_array_index(packing->waiting, struct directory, i);

		if (box_path_beneath(path, directory->path) && !write_directory(packing, directory, error))
			return false;
	}
	g_array_set_size(packing->waiting, 0);
	return true;
}

static bool is_omitted(const struct packing *packing, const char *path)
{
	return g_strv_contains((const char *const *)packing->omitted, path);
}

static bool leads_to_omitted(const struct packing *packing, const char *path)
{
	for (char *const *omitted = packing->omitted; *omitted; omitted++)
		if (box_path_beneath(*omitted, path))
			return true;
	return false;
}

static bool pack_directory(struct packing *packing, struct box_walk *walk, const char *path, GError **error)
{
	int fd = openat(walk->directory, walk->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	char value = 0;

	if (fd >= 0)
		fgetxattr(fd, "user.overlay.opaque", &value, 1);
	if (!box_walk_enter_fd(walk, fd))
		return fail_reading(path, error);
	struct directory directory = { g_strdup(path), walk->st, value == 'y' };

	g_array_append_val(packing->waiting, directory);
	return leads_to_omitted(packing, path) || write_parents(packing, path, error);
}

static bool is_unchanged(int fd, const struct stat *was)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && box_same_file(&st, was) && st.st_size == was->st_size &&
	       st.st_mtim.tv_sec == was->st_mtim.tv_sec && st.st_mtim.tv_nsec == was->st_mtim.tv_nsec;
}

static bool pack_file(struct packing *packing, const struct box_walk *walk, const char *path, GError **error)
{
	static char buffer[1 << 16];
	BOX_AUTO_FD int fd = openat(walk->directory, walk->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return fail_reading(path, error);
	gint64 left = write_header(packing, path, &walk->st, NULL, error);

	for (ssize_t got; left > 0 && (got = read(fd, buffer, MIN((size_t)left, sizeof(buffer)))) > 0; left -= got)
		if (archive_write_data(packing->tar, buffer, got) != got)
			return fail_writing(packing, path, error);
	return left >= 0 && ((left == 0 && is_unchanged(fd, &walk->st)) || fail_changed(path, error));
}

static bool pack_entry(struct packing *packing, struct box_walk *walk, GError **error)
{
	g_autofree char *path = g_strconcat("/", walk->path, NULL), *parent = g_path_get_dirname(path);
	mode_t mode = walk->st.st_mode;

	if (is_omitted(packing, path) || S_ISSOCK(mode))
		return true;
	errno = walk->failure;
	if (walk->failure)
		return fail_reading(path, error);
	if (g_str_has_prefix(walk->name, WHITEOUT))
		return box_fail(error, BOX_BAD_IMAGE, "remove or rename it",
				"an image cannot hold %s: a name that starts with " WHITEOUT " deletes a file", path);
	if (S_ISDIR(mode))
		return pack_directory(packing, walk, path, error);
	if (!write_parents(packing, path, error))
		return false;
	if (S_ISREG(mode))
		return pack_file(packing, walk, path, error);
	if (S_ISCHR(mode))
		return write_whiteout(packing, parent, walk->name, error);
	g_autofree char *target = S_ISLNK(mode) ? box_read_link(walk->directory, walk->name) : NULL;

	if (S_ISLNK(mode) && !target)
		return fail_reading(path, error);
	return write_header(packing, path, &walk->st, target, error) == 0;
}

static void clear_directory(void *directory)
{
	g_free(((struct directory *)directory)->path);
}

bool pack_changes(const char *upper, char *const *omitted, int output, GError **error)
{
	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(struct directory));
	struct packing packing = { archive_write_new(), archive_entry_linkresolver_new(), omitted, waiting };
	g_auto(BoxWalk) walk = { .sorted = true, .max_path = PATH_MAX };

	g_array_set_clear_func(waiting, clear_directory);
	/* This format takes a name's bytes as they are. */
	archive_write_set_format_gnutar(packing.tar);
	archive_entry_linkresolver_set_strategy(packing.links, archive_format(packing.tar));
	box_walk_start(&walk, AT_FDCWD, upper, "");
	bool packed =
		(archive_write_open_fd(packing.tar, output) == ARCHIVE_OK || fail_writing(&packing, "/", error)) &&
		(box_walk_enter(&walk) || fail_reading("/", error));

	while (packed && box_walk_next(&walk))
		packed = pack_entry(&packing, &walk, error);
	packed = packed && (archive_write_close(packing.tar) == ARCHIVE_OK || fail_writing(&packing, "/", error));
	/* Closing would otherwise pad the file that was being read to its full size. */
	if (!packed)
		archive_write_fail(packing.tar);
	archive_write_free(packing.tar);
	archive_entry_linkresolver_free(packing.links);
	return packed;
}
