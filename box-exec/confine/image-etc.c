#include "box-exec/confine/image-etc.h"

#include "box-exec/confine/view.h"
#include "box-exec/confine/writable-root.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

enum {
	LARGEST_ACCOUNTS = 16 << 20
};

static int open_etc(int root)
{
	int etc = box_openat2(root, "etc", O_PATH | O_DIRECTORY, 0, RESOLVE_IN_ROOT);

	if (etc >= 0)
		return etc;
	unlinkat(root, "etc", 0);
	return box_make_directories(root, "etc", 0755, RESOLVE_IN_ROOT);
}

/* The sandbox's account comes first, so its id has that name even where the image gives it another. */
static char *add_account(int root, const struct view_entry *entry)
{
	BOX_AUTO_FD int fd = box_openat2(root, entry->path, O_RDONLY | O_NONBLOCK, 0, RESOLVE_IN_ROOT);
	g_autoptr(GString) accounts = fd < 0 ? NULL : box_read_all(fd, LARGEST_ACCOUNTS);

	if (!accounts)
		return g_strdup(entry->value);
	GString *text = g_string_new_len(entry->value, (gssize)strcspn(entry->value, "\n") + 1);

	for (char *rest = accounts->str, *line; (line = strsep(&rest, "\n"));)
		if (*line && !g_str_has_prefix(line, VIEW_NAME ":"))
			g_string_append_printf(text, "%s\n", line);
	return g_string_free(text, FALSE);
}

/* Never in place: the file may be a hard link into the store. */
static bool replace(int etc, const char *name, const char *text)
{
	box_remove_tree(etc, name);
	BOX_AUTO_FD int fd = openat(etc, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return fd >= 0 && box_write_all(fd, text, strlen(text));
}

static bool write_entry(int root, int etc, const struct view_entry *entry)
{
	const char *name = entry->path + strlen("/etc/");

	if (entry->kind == VIEW_SYMLINK)
		return symlinkat(entry->value, etc, name) == 0 || errno == EEXIST;
	if (g_str_equal(name, "nsswitch.conf") && faccessat(etc, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	if (!g_str_equal(name, "passwd") && !g_str_equal(name, "group"))
		return replace(etc, name, entry->value);
	g_autofree char *accounts = add_account(root, entry);

	return replace(etc, name, accounts);
}

/* A writable root has no account of box's, and gets no file that `box image commit` would keep. */
static bool suits_writable_root(const struct view_entry *entry)
{
	return g_str_equal(entry->path, "/etc/hosts") || g_str_equal(entry->path, VIEW_RESOLVER);
}

bool image_etc_write(int root, bool writable, GError **error)
{
	g_autoptr(GPtrArray) view = view_list_etc(false);
	BOX_AUTO_FD int etc = open_etc(root);
	bool written = etc >= 0 && replace(etc, "hostname", VIEW_NAME "\n");

	for (guint i = 0; written && i < view->len; i++)
		if (!writable || suits_writable_root(view->pdata[i]))
			written = write_entry(root, etc, view->pdata[i]);
	if (!written)
		return box_fail_errno(error, "cannot write to the image's /etc");
	return !writable || writable_root_configure_apt(root, error);
}
