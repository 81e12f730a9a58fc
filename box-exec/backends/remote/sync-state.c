#include "box-exec/backends/remote/sync-state.h"

#include "common/base/text.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	LONGEST_NOTES = 8 << 10
};

static const struct baseline nothing;

struct stamp stamp_of(const struct stat *st)
{
	mode_t mode = st->st_mode & (S_IFMT | 0777);

	if (S_ISDIR(mode))
		return (struct stamp){ .mode = mode };
	return (struct stamp){ mode, st->st_size, st->st_mtim, st->st_ctim };
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool stamp_equal(const struct stamp *a, const struct stamp *b)
{
	return a->mode == b->mode && a->size == b->size && same_time(a->mtime, b->mtime) &&
	       same_time(a->ctime, b->ctime);
}

const struct stamp *stamp_in(GHashTable *stamps, const char *path)
{
	const struct stamp *stamp = g_hash_table_lookup(stamps, path);

	return stamp ?: &nothing.host;
}

const struct baseline *sync_find(const struct mirror *mirror, const char *path)
{
	const struct baseline *baseline = g_hash_table_lookup(mirror->agreed, path);

	return baseline ?: &nothing;
}

void sync_set(struct mirror *mirror, const char *path, struct stamp host, struct stamp remote)
{
	struct baseline baseline = { host, remote };

	g_hash_table_insert(mirror->agreed, g_strdup(path), g_memdup2(&baseline, sizeof(baseline)));
}

const struct sync_root *sync_find_root(const struct mirror *mirror, const char *path)
{
	g_autofree char *prefix = g_strdup(path);

	for (char *end = prefix + strlen(prefix); end; end = strrchr(prefix, '/')) {
		*end = '\0';
		const struct sync_root *root = g_hash_table_lookup(mirror->roots, prefix);

		if (root)
			return root;
	}
	return NULL;
}

const struct sync_root *sync_two_way_root(const struct mirror *mirror, const char *path)
{
	const struct sync_root *root = sync_find_root(mirror, path);

	return root && root->mount->writable && root->fd >= 0 && !g_str_equal(path, root->mount->target) ? root : NULL;
}

void sync_note(const struct mirror *mirror, const char *format, ...)
{
	va_list arguments;

	if (mirror->notes->len > LONGEST_NOTES)
		return;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *line = box_printable_line(text);

	if (strstr(mirror->notes->str, line))
		return;
	g_string_append_printf(mirror->notes, "box: %s\n", line);
	if (mirror->notes->len > LONGEST_NOTES)
		g_string_append(mirror->notes, "box: further notes are left out; look for *" CONFLICT_SUFFIX "*\n");
}

GHashTable *path_table_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void paths_sort(GPtrArray *paths)
{
	g_ptr_array_sort(paths, box_compare_strings);
}

int sync_temporary_file(const struct mirror *mirror, GError **error)
{
	int file = openat(mirror->scratch, "transfer", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0)
		box_fail_errno(error, "cannot make a temporary file");
	unlinkat(mirror->scratch, "transfer", 0);
	return file;
}
