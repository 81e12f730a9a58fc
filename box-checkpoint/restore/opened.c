#include "box-checkpoint/restore/opened.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/base/token.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define PREFIX "opened-"

/* A note is "INODE MODE PATH", with the mode in octal. */
struct opened opened_note(struct store *store, const char *path, const struct stat *st)
{
	g_autofree char *token = box_token_new();
	g_autofree char *text = g_strdup_printf("%ju %o ./%s", (uintmax_t)st->st_ino, st->st_mode, path);
	struct opened note = { g_strconcat(PREFIX, token, NULL), -1 };
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	note.fd = openat(store->root, note.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (note.fd >= 0 && flock(note.fd, LOCK_EX) == 0)
		box_write_all(note.fd, text, strlen(text));
	return note;
}

void opened_forget(struct store *store, struct opened *note)
{
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	unlinkat(store->root, note->name, 0);
	box_close_fd(&note->fd);
	g_clear_pointer(&note->name, g_free);
}

/* Unless someone has replaced the directory since, or has given it another mode. */
static void close_directory(struct store *store, char *text)
{
	guint64 inode = g_ascii_strtoull(text, &text, 10);
	mode_t mode = g_ascii_strtoull(text, &text, 8);
	g_auto(BoxRights) rights = { 0 };
	struct stat st;

	if (!box_act_as_owner_of(&rights, store->workspace, NULL))
		return;
	BOX_AUTO_FD int fd = box_open_beneath(store->workspace, g_strchug(text), O_RDONLY | O_DIRECTORY);

	if (fd >= 0 && fstat(fd, &st) == 0 && st.st_ino == inode && st.st_mode == (mode | 0700))
		fchmod(fd, mode);
}

void opened_close_abandoned(struct store *store)
{
	g_autoptr(GPtrArray) names = box_list_directory(store->root);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];
		BOX_AUTO_FD int fd =
			g_str_has_prefix(name, PREFIX) ? openat(store->root, name, O_RDONLY | O_CLOEXEC) : -1;
		g_autoptr(GString) text =
			fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? box_read_all(fd, G_MAXINT) : NULL;

		if (text) {
			close_directory(store, text->str);
			unlinkat(store->root, name, 0);
		}
	}
}
