#include "box-skill/archive/pack.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/walk.h"
#include "common/skills/skill.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	FIXED_TIME = 315619200, /* 1980-01-02, which a zip can hold in any time zone */
	CHUNK_BYTES = 64 * 1024,
};

struct packing {
	const char *path, *name, *output;
	int package;
	struct stat old_output; /* which may lie in the package; zero if there is none */
	GPtrArray *members;     /* relative paths; a directory's ends with a slash */
	struct archive *zip;
};

static bool is_left_out(const char *name)
{
	return box_skill_is_litter(name) || g_str_equal(name, ".venv") || g_str_equal(name, "node_modules") ||
	       g_str_has_suffix(name, ".pyc") || g_str_has_suffix(name, ".swp") || g_str_has_suffix(name, "~");
}

static bool collect(struct packing *packing, struct box_walk *walk, GError **error)
{
	bool is_directory = S_ISDIR(walk->st.st_mode);

	if (!g_utf8_validate(walk->name, -1, NULL) || strchr(walk->name, '\\'))
		return box_fail(error, BOX_BAD_SKILL, "rename it", "%s/%s: a name in a zip is UTF-8 with no backslash",
				packing->path, walk->path);
	if (walk->failure || (is_directory && !box_walk_enter(walk)))
		return box_fail_errno(error, "cannot %s %s/%s", is_directory ? "list" : "read", packing->path,
				      walk->path);
	if (walk->depth > 0 && !box_same_file(&walk->st, &packing->old_output))
		g_ptr_array_add(packing->members, g_strconcat(walk->path, is_directory ? "/" : "", NULL));
	return true;
}

static bool collect_all(struct packing *packing, GError **error)
{
	g_auto(BoxWalk) walk = { .sorted = true, .max_path = PATH_MAX };

	box_walk_start(&walk, packing->package, ".", "");
	do
		if (!is_left_out(walk.name) && !collect(packing, &walk, error))
			return false;
	while (box_walk_next(&walk));
	g_ptr_array_sort(packing->members, box_compare_strings);
	return true;
}

static bool fail_to_write(const struct packing *packing, GError **error)
{
	errno = archive_errno(packing->zip);
	if (errno > 0)
		return box_fail_errno(error, "cannot write %s", packing->output);
	return box_fail(error, BOX_FAILED, NULL, "cannot write %s: %s", packing->output,
			archive_error_string(packing->zip));
}

static bool add_header(const struct packing *packing, const char *member, mode_t mode, off_t size, GError **error)
{
	g_autofree char *name = g_strconcat(packing->name, "/", member, NULL);
	struct archive_entry *entry = archive_entry_new();

	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_size(entry, size);
	archive_entry_set_mtime(entry, FIXED_TIME, 0);
	int status = archive_write_header(packing->zip, entry);

	archive_entry_free(entry);
	return status == ARCHIVE_OK || fail_to_write(packing, error);
}

static bool add_content(const struct packing *packing, const char *file, int fd, off_t size, GError **error)
{
	char chunk[CHUNK_BYTES];
	ssize_t got;

	while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0 && got <= size) {
		if (archive_write_data(packing->zip, chunk, got) != got)
			return fail_to_write(packing, error);
		size -= got;
	}
	if (got < 0)
		return box_fail_errno(error, "cannot read %s", file);
	return (got == 0 && size == 0) || box_fail(error, BOX_BUSY, "try again", "%s changed while it was read", file);
}

/* A symlink is packed as the file it leads to, because many readers of zips, LangBot among them, refuse links. */
static bool add_file(const struct packing *packing, const char *member, GError **error)
{
	g_autofree char *file = g_build_filename(packing->path, member, NULL);
	BOX_AUTO_FD int fd = box_openat2(packing->package, member, O_RDONLY | O_NOCTTY | O_NONBLOCK, 0,
					 RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	struct stat st;

	if (fd < 0 && errno == EXDEV)
		return box_fail(error, BOX_BAD_SKILL, "put a copy in its place",
				"%s is a symlink that leads outside the skill", file);
	if (fd < 0 || fstat(fd, &st) < 0)
		return box_fail_errno(error, "cannot read %s", file);
	if (!S_ISREG(st.st_mode))
		return box_fail(error, BOX_BAD_SKILL, "remove it, or put a copy in its place",
				"%s is neither a regular file nor a link to one", file);
	return add_header(packing, member, S_IFREG | (st.st_mode & 0111 ? 0755 : 0644), st.st_size, error) &&
	       add_content(packing, file, fd, st.st_size, error);
}

static bool add_members(const struct packing *packing, int fd, GError **error)
{
	if (archive_write_set_format_zip(packing->zip) != ARCHIVE_OK ||
	    archive_write_set_bytes_in_last_block(packing->zip, 1) != ARCHIVE_OK ||
	    archive_write_open_fd(packing->zip, fd) != ARCHIVE_OK)
		return fail_to_write(packing, error);
	for (guint i = 0; i < packing->members->len; i++) {
		const char *member = packing->members->pdata[i];
		bool is_directory = g_str_has_suffix(member, "/");

		if (is_directory ? !add_header(packing, member, S_IFDIR | 0755, 0, error)
				 : !add_file(packing, member, error))
			return false;
	}
	return archive_write_close(packing->zip) == ARCHIVE_OK || fail_to_write(packing, error);
}

static bool write_zip(struct packing *packing, GError **error)
{
	g_autofree char *aside = g_strconcat(packing->output, ".XXXXXX", NULL);
	BOX_AUTO_FD int fd = g_mkstemp_full(aside, O_WRONLY | O_CLOEXEC, 0666);

	if (fd < 0)
		return box_fail_errno(error, "cannot write %s", packing->output);
	packing->zip = archive_write_new();
	bool written = add_members(packing, fd, error);

	archive_write_free(packing->zip);
	if (written && rename(aside, packing->output) == 0)
		return true;
	if (written)
		box_fail_errno(error, "cannot write %s", packing->output);
	unlink(aside);
	return false;
}

bool pack_zip(int package, const char *path, const char *name, const char *output, GError **error)
{
	g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(g_free);
	struct packing packing = {
		.path = path, .name = name, .output = output, .package = package, .members = members
	};

	if (lstat(output, &packing.old_output) == 0 && !S_ISREG(packing.old_output.st_mode))
		return box_fail(error, BOX_NOT_A_FILE, "give -o the name of a file", "%s is not a regular file",
				output);
	return collect_all(&packing, error) && write_zip(&packing, error);
}
