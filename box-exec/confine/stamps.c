#include "box-exec/confine/stamps.h"

#include "common/base/file.h"

#include <fcntl.h>

/* In the record, each is followed by its path and a NUL. All are zero for a path that cannot be examined. */
struct stamp {
	guint64 device, inode, size, changed_sec, changed_nsec;
};

static struct stamp take(int directory, const char *path)
{
	struct stat st;

	if (fstatat(directory, path, &st, 0) < 0)
		return (struct stamp){ 0 };
	return (struct stamp){ st.st_dev, st.st_ino, st.st_size, st.st_ctim.tv_sec, st.st_ctim.tv_nsec };
}

static void append(GString *stamps, struct stamp stamp, const char *path)
{
	g_string_append_len(stamps, (const char *)&stamp, sizeof(stamp));
	g_string_append_len(stamps, path, (gssize)strlen(path) + 1);
}

void stamps_add(GString *stamps, const char *path)
{
	append(stamps, take(AT_FDCWD, path), path);
}

void stamps_spoil(GString *stamps)
{
	append(stamps, (struct stamp){ 0 }, "/");
}

bool stamps_hold(const char *stamps, size_t length)
{
	for (const char *end = stamps + length; stamps < end;) {
		if ((size_t)(end - stamps) <= sizeof(struct stamp))
			return false;
		const char *path = stamps + sizeof(struct stamp), *nul = memchr(path, '\0', end - path);

		if (!nul)
			return false;
		struct stamp now = take(AT_FDCWD, path);

		if (memcmp(&now, stamps, sizeof(now)) != 0)
			return false;
		stamps = nul + 1;
	}
	return true;
}
