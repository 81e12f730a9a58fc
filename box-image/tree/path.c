#include "box-image/tree/path.h"

#include <errno.h>

enum {
	MAX_LINKS = 40
};

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static size_t parent_length(const char *path)
{
	return MAX(path_name(path) - path, 1) - 1;
}

char *path_parent(const char *path)
{
	return g_strndup(path, parent_length(path));
}

struct resolution {
	GString *done;
	int depth, links;
	path_link_reader *read_link; /* without one, ".." at the root is a failure */
	void *user;
};

static void go_up(struct resolution *at)
{
	g_string_truncate(at->done, parent_length(at->done->str));
	at->depth = MAX(at->depth - 1, 0);
}

/* Returns 0 or an errno. */
static int follow(struct resolution *at, const char *path)
{
	if (*path == '/') {
		g_string_truncate(at->done, 0);
		at->depth = 0;
	}
	for (size_t length; (length = strcspn(path += strspn(path, "/"), "/")); path += length) {
		if (length == 1 && *path == '.')
			continue;
		if (length == 2 && g_str_has_prefix(path, "..")) {
			if (!at->depth && !at->read_link)
				return EXDEV;
			go_up(at);
			continue;
		}
		g_string_append_printf(at->done, "%s%.*s", at->depth++ ? "/" : "", (int)length, path);
		if (at->done->len > PATH_MAX_BYTES || at->depth > PATH_MAX_DEPTH)
			return ENAMETOOLONG;
		g_autofree char *target = at->read_link ? at->read_link(at->user, at->done->str) : NULL;

		if (!target)
			continue;
		go_up(at);
		int failure = ++at->links > MAX_LINKS ? ELOOP : follow(at, target);

		if (failure)
			return failure;
	}
	return 0;
}

char *path_resolve(const char *path, path_link_reader *read_link, void *user)
{
	struct resolution at = { .done = g_string_new(""), .read_link = read_link, .user = user };
	int failure = follow(&at, path);
	char *resolved = g_string_free(at.done, failure != 0);

	errno = failure;
	return resolved;
}

char *path_clean(const char *path)
{
	return path_resolve(path, NULL, NULL);
}
