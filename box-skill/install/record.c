#include "box-skill/install/record.h"

#include "box-skill/install/digest.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/sync.h"
#include "common/base/text.h"
#include "common/skills/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORDS BOX_STORE_PRIVATE "/records"
#define CURRENT ".json"
#define PREPARED ".next"

enum {
	RECORD_VERSION = 1,
	MAX_RECORD_BYTES = 256 << 20
};

/* A nested directory's path can be longer than a file's name may be. */
static char *file_name(const char *directory, const char *suffix)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, directory, -1);

	return g_strconcat(digest, suffix, NULL);
}

static int open_records(int store)
{
	return box_open_beneath(store, RECORDS, O_PATH | O_DIRECTORY);
}

/* Leaves errno at ENOENT when there is no such file. */
static json_t *load(int records, const char *name)
{
	BOX_AUTO_FD int fd = records < 0 ? -1 : openat(records, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	g_autoptr(GString) text = fd < 0 ? NULL : box_read_all(fd, MAX_RECORD_BYTES);

	if (!text)
		return NULL;
	json_t *record = json_loadb(text->str, text->len, 0, NULL);

	errno = EBADMSG;
	return record;
}

static json_int_t inode_of(int parent, const char *path)
{
	struct stat st;

	return fstatat(parent, path, &st, AT_SYMLINK_NOFOLLOW) < 0 ? -1 : (json_int_t)st.st_ino;
}

static json_t *load_if_arrived(int store, int records, const char *directory)
{
	g_autofree char *name = file_name(directory, PREPARED);
	json_auto_t *record = load(records, name);

	return record && box_json_int(record, "inode") == inode_of(store, directory) ? json_incref(record) : NULL;
}

bool record_read(int store, const char *directory, json_t **record, GError **error)
{
	g_autofree char *name = file_name(directory, CURRENT);
	BOX_AUTO_FD int records = open_records(store);
	json_auto_t *found = load_if_arrived(store, records, directory);

	*record = NULL;
	if (!found && !(found = load(records, name)) && errno == ENOENT)
		return true;
	if (!found)
		return box_fail_errno(error, "cannot read " RECORDS "/%s, the record of %s", name, directory);
	if (box_json_int(found, "version") != RECORD_VERSION || !json_is_object(json_object_get(found, "files")))
		return box_fail(error, BOX_FAILED, "use a newer box, or install the skill again with --force",
				RECORDS "/%s, the record of %s, is not of version %d", name, directory, RECORD_VERSION);
	*record = json_incref(found);
	return true;
}

/* The store itself may be new, so all of the way to the record counts. */
static bool sync_record(int store, int file, const char *path, GError **error)
{
	BOX_AUTO_FD int records = open_records(store);

	return (fsync(file) == 0 && box_sync_path_to(records)) ||
	       box_fail_errno(error, "cannot write %s to disk", path);
}

bool record_prepare(struct box_tree_writer *store, const char *directory, int stage, const char *slot, json_t *origin,
		    GError **error)
{
	json_t *files = record_settle(store->root, directory, error) ? digest_package(stage, slot, error) : NULL;

	if (!files)
		return false;
	g_autofree char *now = box_timestamp(g_get_real_time());
	json_auto_t *record =
		json_pack("{si so ss sO? so sI}", "version", RECORD_VERSION, "directory", box_json_text(directory),
			  "installed_at", now, "origin", origin, "files", files, "inode", inode_of(stage, slot));
	g_autofree char *text = box_json_dump(record);
	g_autofree char *name = file_name(directory, PREPARED);
	g_autofree char *path = g_build_filename(RECORDS, name, NULL);
	BOX_AUTO_FD int file = box_tree_file(store, path, false, error);

	/* A source's URL may be a signed one. */
	return file >= 0 && (fchmod(file, 0600) == 0 || box_fail_errno(error, "cannot write %s", path)) &&
	       box_tree_write(store, file, path, text, strlen(text), error) &&
	       sync_record(store->root, file, path, error);
}

bool record_settle(int store, const char *directory, GError **error)
{
	g_autofree char *prepared = file_name(directory, PREPARED);
	g_autofree char *current = file_name(directory, CURRENT);
	BOX_AUTO_FD int records = open_records(store);
	json_auto_t *arrived = load_if_arrived(store, records, directory);

	if (!arrived) {
		unlinkat(records, prepared, 0);
		return true;
	}
	return (renameat(records, prepared, records, current) == 0 && box_sync_directory(records)) ||
	       box_fail_errno(error, "cannot write the record of %s", directory);
}

void record_remove(int store, const char *directory)
{
	g_autofree char *prepared = file_name(directory, PREPARED);
	g_autofree char *current = file_name(directory, CURRENT);
	BOX_AUTO_FD int records = open_records(store);

	unlinkat(records, prepared, 0);
	unlinkat(records, current, 0);
}

GPtrArray *record_list(int store)
{
	BOX_AUTO_FD int records = open_records(store);
	g_autoptr(GPtrArray) names = box_list_directory(records);
	GPtrArray *directories = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; names && i < names->len; i++) {
		json_auto_t *record = load(records, names->pdata[i]);
		const char *directory = box_json_string(record, "directory");

		if (directory && inode_of(store, directory) != -1)
			g_ptr_array_add(directories, g_strdup(directory));
	}
	return directories;
}
