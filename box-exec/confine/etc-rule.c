#include "box-exec/confine/etc-rule.h"

#include "box-exec/confine/file-list.h"
#include "box-exec/confine/shipped.h"
#include "box-exec/confine/stamps.h"
#include "box-exec/confine/view.h"
#include "common/base/file.h"
#include "common/base/walk.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>

enum {
	LARGEST_FILE = 16 << 20
};

/* Their formats have no place for a secret, so they are shown whoever wrote them. A star also matches slashes. */
static const char *const public_formats[] = {
	"/etc/fonts/*.conf",
	"/etc/mime.types",
	"/etc/protocols",
	"/etc/services",
	"/etc/timezone",
	"/etc/papersize",
	"/etc/*m2.conf",
	"/etc/java*.security",
	"/etc/java*.policy",
	"/etc/java*/jvm*.cfg",
	NULL,
};

/* Where nothing tells what was shipped, a distribution's JVM still needs the rest of its settings. */
static const char *const public_without_dpkg[] = { "/etc/java*", NULL };

struct selection {
	GPtrArray *files;
	GString *stamps;
	struct shipped *shipped; /* may be NULL */
	bool without_dpkg;
	GHashTable *shown; /* the host's paths of the files, and of the directories above them */
	GPtrArray *links;  /* their paths, until it is known what they could lead to */
};

static bool matches(const char *path, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, path, 0) != 0)
		patterns++;
	return *patterns != NULL;
}

static bool is_system_path(const char *path)
{
	for (const char *const *system = box_system_paths; *system; system++)
		if (box_path_beneath(path, *system))
			return true;
	return false;
}

static void show(struct selection *selection, const char *path, mode_t mode, GString *content)
{
	file_list_add(selection->files, box_path_beneath(path, "/etc"), mode, content);
	for (size_t length = strlen(path); length > strlen("/etc"); length--)
		if (path[length] == '/' || path[length] == '\0')
			g_hash_table_add(selection->shown, g_strndup(path, length));
}

/* What is missing for a passing cause, such as a lack of descriptors, must not be missing at the next start. */
static void note_failure(struct selection *selection)
{
	if (errno != ENOENT && errno != EACCES && errno != EFBIG)
		stamps_spoil(selection->stamps);
}

static GString *read_public(struct selection *selection, const char *path)
{
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;
	bool opened = fd >= 0 && fstat(fd, &st) == 0;

	if (opened && !(S_ISREG(st.st_mode) && (st.st_mode & S_IROTH)))
		return NULL;
	GString *content = opened ? box_read_all(fd, LARGEST_FILE) : NULL;

	if (!content)
		note_failure(selection);
	return content;
}

static void add_named(struct selection *selection)
{
	g_autoptr(GPtrArray) view = view_list_etc(true);

	for (guint i = 0; i < view->len; i++) {
		const struct view_entry *entry = view->pdata[i];
		GString *copy = entry->kind == VIEW_FILE ? read_public(selection, entry->value) : NULL;

		if (copy)
			show(selection, entry->path, S_IFREG, copy);
		else if (entry->kind == VIEW_DIRECTORY)
			show(selection, entry->path, S_IFDIR, NULL);
		else if (entry->kind != VIEW_FILE)
			show(selection, entry->path, entry->kind == VIEW_TEXT ? S_IFREG : S_IFLNK,
			     g_string_new(entry->value));
	}
}

static void consider_file(struct selection *selection, const char *path, mode_t mode)
{
	const struct shipped *shipped = selection->shipped;
	bool public = matches(path, public_formats) || (selection->without_dpkg && matches(path, public_without_dpkg));

	if (!public && !(shipped && shipped_has_path(shipped, path)))
		return;
	stamps_add(selection->stamps, path);
	g_autoptr(GString) content = read_public(selection, path);

	if (content && (public || shipped_has_content(shipped, content)))
		show(selection, path, mode, g_steal_pointer(&content));
}

/* A chain of symlinks may pass through places that the sandbox lacks, so only its end is used. */
static void consider_link(struct selection *selection, const char *path)
{
	char end[PATH_MAX];

	if (realpath(path, end) && (is_system_path(end) || g_hash_table_contains(selection->shown, end)))
		file_list_add(selection->files, box_path_beneath(path, "/etc"), S_IFLNK, g_string_new(end));
}

static void consider_directory(struct selection *selection, struct box_walk *walk)
{
	/* ssh refuses to run if its settings include a file that is not root's, and inside none is. */
	if (g_str_equal(walk->path, "/etc/ssh"))
		return;
	stamps_add(selection->stamps, walk->path);
	if ((walk->st.st_mode & S_IROTH) && (walk->st.st_mode & S_IXOTH) && !box_walk_enter(walk))
		note_failure(selection);
}

static void walk_etc(struct selection *selection)
{
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, AT_FDCWD, "/etc/.", "/etc");
	do {
		if (is_system_path(walk.path))
			continue;
		if (S_ISDIR(walk.st.st_mode))
			consider_directory(selection, &walk);
		else if (S_ISREG(walk.st.st_mode))
			consider_file(selection, walk.path, walk.st.st_mode);
		else if (S_ISLNK(walk.st.st_mode))
			g_ptr_array_add(selection->links, g_strdup(walk.path));
	} while (box_walk_next(&walk));
}

GPtrArray *etc_rule_select(GString *stamps)
{
	stamps_add(stamps, SHIPPED_RECORD);
	for (const char *const *path = box_system_paths; *path; path++)
		if (box_path_beneath(*path, "/etc"))
			stamps_add(stamps, *path);
	g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(Shipped) shipped = shipped_load();
	struct selection selection = { NULL, stamps, shipped, !shipped && errno == ENOENT, shown, links };

	if (!shipped)
		note_failure(&selection);
	selection.files = file_list_new();
	add_named(&selection);
	walk_etc(&selection);
	for (guint i = 0; i < links->len; i++)
		consider_link(&selection, links->pdata[i]);
	return selection.files;
}
