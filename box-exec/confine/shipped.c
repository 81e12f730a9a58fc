#include "box-exec/confine/shipped.h"

#include "common/base/file.h"

#include <fcntl.h>

enum {
	DIGEST_LENGTH = 32, /* MD5, in hexadecimal */
	LARGEST_RECORD = 256 << 20,
};

struct shipped {
	GHashTable *paths, *digests;
};

/* Beneath "Conffiles:", each line is " PATH DIGEST", perhaps with a flag after it. */
static void add_conffiles(struct shipped *shipped, char *status)
{
	bool listing = false;

	for (char *line; (line = strsep(&status, "\n"));) {
		if (*line != ' ') {
			listing = g_str_equal(line, "Conffiles:");
			continue;
		}
		char *space = listing ? strrchr(line + 1, ' ') : NULL;

		if (space && strlen(space + 1) != DIGEST_LENGTH)
			space = memrchr(line + 1, ' ', space - line - 1);
		if (space) {
			g_hash_table_add(shipped->paths, g_strndup(line + 1, space - line - 1));
			g_hash_table_add(shipped->digests, g_strndup(space + 1, DIGEST_LENGTH));
		}
	}
}

static void add_package_digests(struct shipped *shipped, const char *package)
{
	g_autofree char *path = g_strconcat("/var/lib/dpkg/info/", package, ".md5sums", NULL);
	g_autoptr(GString) sums = box_read_at(AT_FDCWD, path, LARGEST_RECORD);

	for (char *rest = sums ? sums->str : NULL, *line; (line = strsep(&rest, "\n"));)
		g_hash_table_add(shipped->digests, g_strndup(line, DIGEST_LENGTH));
}

/*
 * Some packages, such as LibreOffice, have ucf copy their settings from /usr. ucf's own digests are of no use, since
 * they also cover files that were generated from the administrator's answers.
 */
static void add_ucf_files(struct shipped *shipped)
{
	g_autoptr(GString) registry = box_read_at(AT_FDCWD, "/var/lib/ucf/registry", LARGEST_RECORD);
	g_autoptr(GHashTable) packages = g_hash_table_new(g_str_hash, g_str_equal);

	for (char *rest = registry ? registry->str : NULL, *line; (line = strsep(&rest, "\n"));) {
		char *package = strsep(&line, " \t");

		if (!line)
			continue;
		g_hash_table_add(shipped->paths, g_strdup(g_strstrip(line)));
		if (g_hash_table_add(packages, package))
			add_package_digests(shipped, package);
	}
}

struct shipped *shipped_load(void)
{
	g_autoptr(GString) status = box_read_at(AT_FDCWD, SHIPPED_RECORD, LARGEST_RECORD);

	if (!status)
		return NULL;
	struct shipped *shipped = g_new(struct shipped, 1);

	shipped->paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	shipped->digests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	add_conffiles(shipped, status->str);
	add_ucf_files(shipped);
	return shipped;
}

bool shipped_has_path(const struct shipped *shipped, const char *path)
{
	return g_hash_table_contains(shipped->paths, path);
}

bool shipped_has_content(const struct shipped *shipped, const GString *content)
{
	g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_MD5, (guchar *)content->str, content->len);

	return g_hash_table_contains(shipped->digests, digest);
}

void shipped_free(struct shipped *shipped)
{
	g_hash_table_unref(shipped->paths);
	g_hash_table_unref(shipped->digests);
	g_free(shipped);
}
