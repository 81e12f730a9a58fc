#include "box-checkpoint/diff/version.h"

#include "box-checkpoint/diff/hunks.h"
#include "box-checkpoint/store/object.h"
#include "common/base/file.h"

#include <unistd.h>

enum {
	TEXT_LIMIT = 8 << 20 /* comparing lines holds both texts in memory */
};

struct version version_of(struct store *store, const struct entry *entry)
{
	if (entry && entry->kind == ENTRY_FILE)
		return (struct version){ store, entry, S_IFREG | (entry->mode & S_IXUSR ? 0755 : 0644), entry->size };
	if (entry && entry->kind == ENTRY_LINK)
		return (struct version){ store, entry, S_IFLNK, strlen(entry->target) };
	return (struct version){ 0 };
}

bool version_read(const struct version *version, version_sink *sink, void *user, GError **error)
{
	if (S_ISLNK(version->mode))
		sink(user, version->entry->target, version->size);
	if (!S_ISREG(version->mode) || !version->size)
		return true;
	BOX_AUTO_FD int fd = object_open(version->store, &version->entry->hash, error);
	char piece[64 << 10];
	ssize_t length;

	if (fd < 0)
		return false;
	while ((length = read(fd, piece, sizeof(piece))) > 0)
		sink(user, piece, length);
	return length == 0 || box_fail_errno(error, "cannot read what was saved of %s", version->entry->name);
}

static void append(void *text, const void *bytes, size_t length)
{
	g_string_append_len(text, bytes, (gssize)length);
}

bool version_hunks(const struct version *before, const struct version *after, GString **hunks, GError **error)
{
	g_autoptr(GString) old_text = g_string_new(NULL);
	g_autoptr(GString) new_text = g_string_new(NULL);
	bool same =
		S_ISREG(before->mode) && S_ISREG(after->mode) && hash_equal(&before->entry->hash, &after->entry->hash);

	if (!same && MAX(before->size, after->size) > TEXT_LIMIT)
		return true;
	if (!same && !(version_read(before, append, old_text, error) && version_read(after, append, new_text, error)))
		return false;
	if (strlen(old_text->str) < old_text->len || strlen(new_text->str) < new_text->len)
		return true;
	*hunks = g_string_equal(old_text, new_text) ? g_string_new(NULL) : hunks_between(old_text, new_text, error);
	return *hunks != NULL;
}
