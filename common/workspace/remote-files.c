#include "common/workspace/remote-files.h"

#include "common/base/file.h"
#include "common/client/download.h"
#include "common/workspace/tree-writer.h"
#include "common/workspace/unpack.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

static const struct box_tree_writer_limits limits = { .bytes = 256 << 20, .entries = 100000, .depth = 256 };

static bool unpack_file(struct box_tree_writer *tree, struct box_unpacker *unpacker,
			const struct box_archive_entry *entry, GError **error)
{
	BOX_AUTO_FD int file = box_tree_file(tree, entry->name, false, error);
	struct timespec time = { .tv_sec = entry->attributes.mtime };
	const void *bytes;
	ssize_t got = -1;

	while (file >= 0 && (got = box_unpacker_read(unpacker, &bytes, error)) > 0)
		if (!box_tree_write(tree, file, entry->name, bytes, got, error))
			return false;
	return got == 0 && (futimens(file, (struct timespec[]){ time, time }) == 0 ||
			    box_fail_errno(error, "cannot write %s", entry->name));
}

/* The tools open nothing but files and directories, so FIFOs and devices are left out. */
static bool unpack_entry(struct box_tree_writer *tree, struct box_unpacker *unpacker,
			 const struct box_archive_entry *entry, GError **error)
{
	BOX_AUTO_FD int fd = -1;

	if (entry->attributes.flags & BOX_UNPACK_HARD_LINK) {
		fd = box_openat2(tree->root, entry->target, O_RDONLY, 0, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
		return fd < 0 || box_tree_copy(tree, entry->name, fd, false, error);
	}
	if (S_ISDIR(entry->attributes.mode)) {
		g_autofree char *name = g_canonicalize_filename(entry->name, "/");

		fd = box_tree_directory(tree, name[1] ? name + 1 : ".", error);
		return fd >= 0;
	}
	if (S_ISLNK(entry->attributes.mode) && entry->target)
		return box_tree_symlink(tree, entry->name, entry->target, error);
	return !S_ISREG(entry->attributes.mode) || unpack_file(tree, unpacker, entry, error);
}

static bool unpack(int archive, int root, GError **error)
{
	struct box_tree_writer tree = { .root = root, .uid = -1, .gid = -1, .limits = limits };
	g_autoptr(BoxUnpacker) unpacker = box_unpacker_start(archive, NULL, error);
	const struct box_archive_entry *entry;

	while (unpacker && box_unpacker_next(unpacker, &entry, error)) {
		if (!entry)
			return true;
		if (!unpack_entry(&tree, unpacker, entry, error))
			break;
	}
	return false;
}

static int open_tree(const struct box_session_files *files, int archive, char **tree, GError **error)
{
	g_autofree char *scratch = realpath(files->scratch, NULL);
	char *path = *tree = g_build_filename(scratch ? scratch : files->scratch, "copy-XXXXXX", NULL);
	BOX_AUTO_FD int root = g_mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (root < 0)
		box_fail_errno(error, "cannot make a directory in %s", files->scratch);
	return root >= 0 && unpack(archive, root, error) ? g_steal_fd(&root) : -1;
}

int box_remote_open(const struct box_session_files *files, const char *path, char **tree, GError **error)
{
	const struct box_spec *spec = files->spec;
	BOX_AUTO_FD int copy = box_open_spool();
	struct box_download download = { spec->tenant, spec->session, path, true, (gint64)limits.bytes, .to = copy };

	if (copy < 0)
		box_fail_errno(error, "cannot make a file for the copy of %s", path);
	if (copy < 0 || !box_download(&download, error))
		return -1;
	lseek(copy, 0, SEEK_SET);
	return download.kind == BOX_DOWNLOAD_TAR ? open_tree(files, copy, tree, error) : g_steal_fd(&copy);
}
