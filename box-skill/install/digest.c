#include "box-skill/install/digest.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/walk.h"
#include "common/skills/skill.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const kinds[] = { "added", "modified", "removed" };

char *digest_file(int fd)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	guchar block[65536];
	ssize_t got;

	for (off_t at = 0; (got = TEMP_FAILURE_RETRY(pread(fd, block, sizeof(block), at))) > 0; at += got)
		g_checksum_update(checksum, block, got);
	return got < 0 ? NULL : g_strdup(g_checksum_get_string(checksum));
}

static char *describe(int directory, const char *name, mode_t mode)
{
	if (S_ISLNK(mode)) {
		g_autofree char *target = box_read_link(directory, name);

		return target ? g_strconcat("link:", target, NULL) : NULL;
	}
	if (!S_ISREG(mode))
		return g_strdup("special");
	BOX_AUTO_FD int file = box_open_beneath(directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	g_autofree char *digest = file < 0 ? NULL : digest_file(file);

	return digest ? g_strconcat(mode & 0111 ? "executable " : "", "sha256:", digest, NULL) : NULL;
}

/* JSON holds only UTF-8, and two names must never become one. */
static char *as_key(const char *path)
{
	return g_utf8_validate(path, -1, NULL) ? g_strdup(path) : g_strescape(path, NULL);
}

/* A repository that someone made in an installed skill is their work, which an update must not drop unasked. */
static bool is_disposable(const char *name)
{
	return box_skill_is_litter(name) && !g_str_equal(name, ".git") && !g_str_equal(name, ".hg");
}

static bool digest_entry(struct box_walk *walk, json_t *files, GError **error)
{
	if (S_ISDIR(walk->st.st_mode))
		return box_walk_enter(walk) || box_fail_errno(error, "cannot list %s/", walk->path);
	g_autofree char *description = walk->failure ? NULL : describe(walk->directory, walk->name, walk->st.st_mode);

	if (!description)
		return box_fail_errno(error, "cannot read %s", walk->path);
	g_autofree char *key = as_key(walk->path);

	json_object_set_new(files, key, box_json_text(description));
	return true;
}

json_t *digest_package(int parent, const char *path, GError **error)
{
	BOX_AUTO_FD int package = box_open_beneath(parent, path, O_PATH | O_DIRECTORY);

	if (package < 0) {
		box_fail_errno(error, "cannot open %s", path);
		return NULL;
	}
	g_auto(BoxWalk) walk = { .max_path = PATH_MAX };
	json_auto_t *files = json_object();

	box_walk_start(&walk, package, ".", "");
	do
		if (!is_disposable(walk.name) && !digest_entry(&walk, files, error)) {
			g_prefix_error(error, "%s: ", path);
			return NULL;
		}
	while (box_walk_next(&walk));
	return json_incref(files);
}

/* The paths of `files` that `other` has with other content, or else those that it lacks. */
static json_t *differing(json_t *files, json_t *other, bool shared)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new();
	const char *path;
	json_t *digest;

	json_object_foreach (files, path, digest) {
		json_t *counterpart = json_object_get(other, path);

		if (shared ? counterpart && !json_equal(digest, counterpart) : !counterpart)
			g_ptr_array_add(paths, (char *)path);
	}
	g_ptr_array_sort(paths, box_compare_strings);
	g_ptr_array_add(paths, NULL);
	return box_json_from_strv((char **)paths->pdata);
}

json_t *digest_compare(json_t *before, json_t *after)
{
	return json_pack("{so so so}", "added", differing(after, before, false), "modified",
			 differing(after, before, true), "removed", differing(before, after, false));
}

size_t digest_count_changes(json_t *changes)
{
	size_t count = 0;

	for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++)
		count += json_array_size(json_object_get(changes, kinds[kind]));
	return count;
}

void digest_print_changes(json_t *changes)
{
	for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
		json_t *paths = json_object_get(changes, kinds[kind]);

		for (size_t i = 0; i < json_array_size(paths); i++) {
			g_autofree char *path = box_printable_line(json_string_value(json_array_get(paths, i)));

			printf("  %-8s  %s\n", kinds[kind], path);
		}
	}
}
