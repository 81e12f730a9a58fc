#include "box-image/tree/unpack.h"

#include "box-image/tree/path.h"
#include "box-image/tree/tree.h"
#include "common/base/file.h"
#include "common/workspace/unpack.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WHITEOUT ".wh."

enum {
	RESERVE_BYTES = 256 << 20,
	BYTES_BETWEEN_CHECKS = 4 << 20,
	ENTRY_BYTES = 4096, /* roughly, on the disk */
};

struct unpacking {
	struct box_unpacker *unpacker;
	struct tree *tree;
	gint64 bytes, next_check;
};

/* Other programs need the disk too, so the last of it is left to them. */
static bool check_limits(struct unpacking *job, gint64 coming, GError **error)
{
	gint64 used = job->bytes + (gint64)job->tree->entries * ENTRY_BYTES;
	struct statvfs disk;

	if (job->tree->entries > TREE_MAX_ENTRIES)
		return box_fail(error, BOX_TOO_LARGE, NULL, "it has over 1,000,000 entries");
	if (coming > BOX_UNPACK_MAX_LAYER_BYTES - job->bytes)
		return box_fail(error, BOX_TOO_LARGE, NULL, "its files hold over %d GiB",
				(int)(BOX_UNPACK_MAX_LAYER_BYTES >> 30));
	if (used + coming < job->next_check || fstatvfs(job->tree->root, &disk) < 0 || disk.f_blocks == 0)
		return true;
	job->next_check = used + BYTES_BETWEEN_CHECKS;
	guint64 reserve = MIN(RESERVE_BYTES, (guint64)disk.f_blocks * disk.f_frsize / 20);

	if ((guint64)disk.f_bavail * disk.f_frsize >= reserve + coming &&
	    disk.f_favail >= MIN(disk.f_files / 20, 10000))
		return true;
	return box_fail(error, BOX_NO_SPACE, "free some space, as with box image remove and box image prune",
			"it would fill the disk");
}

static bool refuse_entry(const char *name, GError **error)
{
	if (errno == EXDEV)
		return box_fail(error, BOX_BAD_ARCHIVE, NULL, "%.200s leads out of the image", name);
	if (errno == EPERM || errno == ENOTSUP) {
		box_fail_errno(error, "cannot unpack %.200s", name);
		return box_refine(
			error, BOX_FAILED,
			"keep box's data on a file system that can hold overlayfs layers, such as ext4, XFS or "
			"Btrfs; in a container, on a volume");
	}
	bool layers_fault = errno == ENOENT || errno == ENOTDIR || errno == EISDIR || errno == ELOOP ||
			    errno == ENAMETOOLONG || errno == EINVAL;

	box_fail_errno(error, "cannot unpack %.200s", name);
	return layers_fault && box_refine(error, BOX_BAD_ARCHIVE, NULL);
}

static bool write_file(struct unpacking *job, const char *path, const struct stat *st, GError **error)
{
	BOX_AUTO_FD int fd = tree_add_file(job->tree, path);
	const void *bytes;
	ssize_t got = 0;

	if (fd < 0)
		return refuse_entry(path, error);
	while (S_ISREG(st->st_mode) && (got = box_unpacker_read(job->unpacker, &bytes, error)) > 0) {
		if (!check_limits(job, got, error))
			return false;
		job->bytes += got;
		if (!box_write_all(fd, bytes, got))
			return refuse_entry(path, error);
	}
	return got == 0 && (tree_finish_file(fd, st) || refuse_entry(path, error));
}

static bool write_whiteout(struct tree *tree, const char *path)
{
	const char *name = path_name(path) + strlen(WHITEOUT);
	g_autofree char *parent = path_parent(path), *hidden = g_build_filename(parent, name, NULL);

	if (g_str_equal(name, WHITEOUT ".opq"))
		return tree_make_opaque(tree, parent);
	errno = EINVAL;
	return !g_strv_contains((const char *[]){ "", ".", "..", NULL }, name) && tree_add_whiteout(tree, hidden);
}

static bool write_link(struct tree *tree, const char *path, const char *target, GError **error)
{
	g_autofree char *what = g_strdup_printf("the hard link %s to %s", path, target), *clean = path_clean(target);

	return (clean && tree_add_link(tree, path, clean)) || refuse_entry(what, error);
}

static bool write_entry(struct unpacking *job, const struct box_archive_entry *entry, GError **error)
{
	const struct box_unpack_attributes *attributes = &entry->attributes;
	struct stat st = { .st_mode = attributes->mode,
			   .st_mtim = { attributes->mtime, CLAMP(attributes->mtime_nsec, 0, 999999999) } };
	g_autofree char *path = path_clean(entry->name);

	if (!path)
		return refuse_entry(entry->name, error);
	if (!check_limits(job, MAX(attributes->size, 0), error))
		return false;
	if (g_str_has_prefix(path_name(path), WHITEOUT))
		return write_whiteout(job->tree, path) || refuse_entry(path, error);
	if (attributes->flags & BOX_UNPACK_HARD_LINK)
		return write_link(job->tree, path, entry->target, error);
	if (S_ISDIR(st.st_mode))
		return tree_add_directory(job->tree, path, &st) || refuse_entry(path, error);
	if (S_ISLNK(st.st_mode))
		return tree_add_symlink(job->tree, path, entry->target ?: "", &st) || refuse_entry(path, error);
	if (S_ISFIFO(st.st_mode))
		return tree_add_fifo(job->tree, path, &st) || refuse_entry(path, error);
	/* A device becomes an empty file, which still hides what is below and can still be linked to. */
	return write_file(job, path, &st, error);
}

bool unpack_layer(int archive, const char *digest, int directory, struct unpacked *result, GError **error)
{
	g_autoptr(BoxUnpacker) unpacker = box_unpacker_start_layer(archive, digest, error);
	g_auto(Tree) tree = { .root = directory };
	struct unpacking job = { .unpacker = unpacker, .tree = &tree };
	const struct box_archive_entry *entry;

	do {
		if (!unpacker || !box_unpacker_next(unpacker, &entry, error) ||
		    (entry && !write_entry(&job, entry, error)))
			return false;
	} while (entry);
	if (!tree_flush(&tree))
		return refuse_entry("a directory", error);
	*result = (struct unpacked){ box_unpacker_diff_id(unpacker), job.bytes, tree.has_marks };
	return true;
}
