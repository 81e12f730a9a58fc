#include "box-skill/install/lfs.h"

#include "box-skill/helper.h"
#include "box-skill/install/digest.h"
#include "box-skill/install/walk.h"
#include "common/base/file.h"

#include <fcntl.h>

/* The second address is from before Git LFS had its name. Extensions change the content with programs of their own. */
#define POINTER \
	"\\Aversion https://(?:git-lfs|hawser)\\.github\\.com/spec/v1\\r?\\n(?<extensions>(?:ext-.*\\n)*)" \
	"oid sha256:(?<oid>[0-9a-f]{64})\\r?\\nsize (?<size>\\d{1,18})\\s*\\z"

enum {
	MAX_POINTER_BYTES = 1024
};

typedef struct pointer {
	char *oid, *size;
	bool has_extensions;
} Pointer;

static void pointer_clear(struct pointer *pointer)
{
	g_free(pointer->oid);
	g_free(pointer->size);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pointer, pointer_clear)

struct fetching {
	int parent;
	const char *repository;
	struct box_tree_writer *tree;
};

static bool read_pointer(const struct walk_entry *entry, struct pointer *pointer)
{
	bool is_small = S_ISREG(entry->st.st_mode) && entry->st.st_size <= MAX_POINTER_BYTES;
	g_autoptr(GString) text = is_small ? box_read_all(entry->fd, MAX_POINTER_BYTES) : NULL;

	if (!text || !g_str_has_prefix(text->str, "version https://"))
		return false;
	g_autoptr(GRegex) regex = g_regex_new(POINTER, G_REGEX_RAW | G_REGEX_NEWLINE_LF, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match_full(regex, text->str, (gssize)text->len, 0, 0, &match, NULL))
		return false;
	g_autofree char *extensions = g_match_info_fetch_named(match, "extensions");

	*pointer = (struct pointer){ g_match_info_fetch_named(match, "oid"), g_match_info_fetch_named(match, "size"),
				     *extensions };
	return true;
}

static bool refuse_pointer(const struct walk_entry *entry, void *user G_GNUC_UNUSED, GError **error)
{
	g_auto(Pointer) pointer = { 0 };

	return !read_pointer(entry, &pointer) ||
	       box_fail(error, BOX_BAD_SKILL,
			"install the skill as OWNER/REPO from GitHub, or from a clone after `git lfs pull`",
			"%s is only a Git LFS pointer to a file of %s bytes", entry->path, pointer.size);
}

bool lfs_refuse_pointers(int parent, const char *path, GError **error)
{
	return walk_package(parent, path, refuse_pointer, NULL, error);
}

static bool download(const struct fetching *fetching, const char *path, const struct pointer *pointer, GError **error)
{
	guint64 size = g_ascii_strtoull(pointer->size, NULL, 10);
	struct stat st;

	if (pointer->has_extensions)
		return box_fail(error, BOX_BAD_SKILL, "install from a clone, after `git lfs pull`",
				"it needs an extension of Git LFS");
	if (!box_tree_count(fetching->tree, "it", 0, size, error))
		return false;
	BOX_AUTO_FD int file = box_open_beneath(fetching->parent, path, O_RDWR);

	if (file < 0)
		return box_fail_errno(error, "cannot save it");
	const char *fetch[] = { "box-skill-fetch", "lfs", fetching->repository, pointer->oid, pointer->size, NULL };

	if (!helper_run(fetch, file, error))
		return false;
	g_autofree char *digest = digest_file(file);

	if (!digest || fstat(file, &st) < 0)
		return box_fail_errno(error, "cannot read it");
	return (g_str_equal(digest, pointer->oid) && (guint64)st.st_size == size) ||
	       box_fail(error, BOX_CHECKSUM_MISMATCH, "try again",
			"its SHA-256 or its size is not the one in its pointer");
}

static bool fetch_file(const struct walk_entry *entry, void *fetching, GError **error)
{
	g_auto(Pointer) pointer = { 0 };

	if (!read_pointer(entry, &pointer) || download(fetching, entry->path, &pointer, error))
		return true;
	g_prefix_error(error, "cannot fetch %s from Git LFS: ", entry->path);
	return false;
}

bool lfs_fetch_files(int parent, const char *path, const char *repository, struct box_tree_writer *tree, GError **error)
{
	return walk_package(parent, path, fetch_file, &(struct fetching){ parent, repository, tree }, error);
}
