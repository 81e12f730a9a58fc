#include "box-skill/install/unpack.h"

#include "common/base/file.h"
#include "common/workspace/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool refuse_name(const char *name, GError **error)
{
	g_autofree char *shown = g_utf8_make_valid(name, -1);

	return box_fail(error, BOX_BAD_ENCODING, NULL,
			"the name %s is in another character set: name that with --archive-charset, such as GBK",
			shown);
}

/* An entry's name as a plain relative path. Windows programs write backslashes. */
static char *clean_path(const char *name, GError **error)
{
	if (!g_utf8_validate(name, -1, NULL)) {
		refuse_name(name, error);
		return NULL;
	}
	g_auto(GStrv) parts = g_strsplit_set(name, "/\\", -1);
	g_autoptr(GString) path = g_string_new(NULL);
	bool has_drive = g_ascii_isalpha(name[0]) && name[1] == ':';

	if (*name == '/' || *name == '\\' || has_drive || g_strv_contains((const char *const *)parts, "..")) {
		box_fail(error, BOX_BAD_ARCHIVE, NULL, "the entry %s leaves the target directory", name);
		return NULL;
	}
	for (char **part = parts; *part; part++)
		if (**part && !g_str_equal(*part, "."))
			g_string_append_printf(path, "%s%s", path->len ? "/" : "", *part);
	return g_strdup(path->len ? path->str : ".");
}

static bool unpack_file(struct box_unpacker *unpacker, const struct box_archive_entry *entry,
			struct box_tree_writer *tree, const char *path, GError **error)
{
	struct box_tree_writer rehearsal = *tree;
	const void *block;
	ssize_t got;

	/* The declared size only refuses early. What really comes out is counted too. */
	if (!box_tree_count(&rehearsal, path, 0, entry->attributes.size, error))
		return false;
	BOX_AUTO_FD int file = box_tree_file(tree, path, entry->attributes.mode & 0111, error);

	if (file < 0)
		return false;
	while ((got = box_unpacker_read(unpacker, &block, error)) > 0)
		if (!box_tree_write(tree, file, path, block, got, error))
			return false;
	return got == 0;
}

static bool unpack_hard_link(struct box_tree_writer *tree, const char *path, const char *name, GError **error)
{
	g_autofree char *target = clean_path(name, error);
	struct stat st;

	if (!target)
		return false;
	BOX_AUTO_FD int file = box_open_beneath(tree->root, target, O_RDONLY);

	if (file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode))
		return box_fail(error, BOX_BAD_ARCHIVE, NULL,
				"%s is a hard link to %s, which is no file of the archive", path, name);
	return box_tree_copy(tree, path, file, st.st_mode & 0111, error);
}

static bool unpack_directory(struct box_tree_writer *tree, const char *path, GError **error)
{
	guint64 before = tree->entries;
	BOX_AUTO_FD int directory = box_tree_directory(tree, path, error);

	/* One that is there already counts too, or an archive could repeat it without end. */
	return directory >= 0 && box_tree_count(tree, path, tree->entries == before, 0, error);
}

static bool unpack_entry(struct box_unpacker *unpacker, const struct box_archive_entry *entry,
			 struct box_tree_writer *tree, GError **error)
{
	if (entry->attributes.flags & BOX_UNPACK_UNDECODED)
		return refuse_name(entry->name, error);
	g_autofree char *path = clean_path(entry->name, error);
	mode_t mode = entry->attributes.mode;

	if (!path)
		return false;
	if (entry->attributes.flags & BOX_UNPACK_ENCRYPTED)
		return box_fail(error, BOX_BAD_ARCHIVE, "unpack it with its password, and use the directory",
				"the archive is encrypted (%s)", path);
	if (entry->attributes.flags & BOX_UNPACK_HARD_LINK)
		return unpack_hard_link(tree, path, entry->target, error);
	if (S_ISREG(mode))
		return unpack_file(unpacker, entry, tree, path, error);
	/* Data that is only skipped takes as long to decompress. */
	if (!box_tree_count(tree, path, 0, entry->attributes.size, error))
		return false;
	if (S_ISDIR(mode))
		return unpack_directory(tree, path, error);
	if (S_ISLNK(mode) && entry->target)
		return box_tree_symlink(tree, path, entry->target, error);
	return box_fail(error, BOX_BAD_ARCHIVE, NULL, "the entry %s is a device, a FIFO or a socket", path);
}

bool unpack_archive(int archive, int directory, const struct box_tree_writer_limits *limits, const char *charset,
		    GError **error)
{
	const struct box_archive_entry *entry;
	struct stat st;

	if (fstat(directory, &st) < 0)
		return box_fail_errno(error, "cannot use the directory to unpack in");
	struct box_tree_writer tree = { directory, geteuid() == 0 ? st.st_uid : (uid_t)-1, st.st_gid,
					.limits = *limits };
	g_autoptr(BoxUnpacker) unpacker = box_unpacker_start(archive, charset, error);

	while (unpacker && box_unpacker_next(unpacker, &entry, error)) {
		if (!entry)
			return true;
		if (!unpack_entry(unpacker, entry, &tree, error))
			break;
	}
	return false;
}
