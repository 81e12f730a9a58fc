#include "box-exec/keeper/saved-baseline.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum {
	LONGEST = 64 << 20,
	/* From the last sign of a keeper's life until no process of its sandbox is left. */
	DYING_SEC = 5,
};

static int own = -1;
static char *own_path;

static char *directory_for(const struct box_spec *spec, const char *workspace)
{
	g_autofree char *hash = workspace ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, workspace, -1) : NULL;

	return g_build_filename(spec->private_path, "baselines-1", hash, NULL);
}

static void remove_saved(const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);

	unlink(path);
	rmdir(directory);
}

/* After a failure, as on a full disk, the next call tries again. */
void saved_baseline_keep(const struct sandbox *sandbox, const struct baseline *baseline)
{
	if (own >= 0) {
		futimens(own, NULL);
		return;
	}
	g_autofree char *directory = directory_for(sandbox->spec, sandbox->spec->workspace);
	json_auto_t *json = baseline_to_json(baseline);
	g_autofree char *text = box_json_dump(json);

	g_mkdir_with_parents(directory, 0700);
	own_path = g_build_filename(directory, sandbox->id, NULL);
	own = open(own_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (own < 0 || flock(own, LOCK_EX) < 0 || !box_write_all(own, text, strlen(text)))
		saved_baseline_drop();
}

void saved_baseline_drop(void)
{
	if (own_path)
		remove_saved(own_path);
	g_clear_pointer(&own_path, g_free);
	box_close_fd(&own);
}

static void restore_file(const char *path, const struct baseline_check *check)
{
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0 || st.st_nlink == 0)
		return;
	g_autoptr(GString) text = box_read_all(fd, LONGEST);
	json_auto_t *json = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	if (json)
		baseline_restore_json(json, st.st_mtime + DYING_SEC, check);
	/* One that is new and empty is about to be locked. */
	if (json || st.st_mtime + DYING_SEC < time(NULL))
		remove_saved(path);
}

static void restore_beneath(const char *parent, bool holds_directories, const struct baseline_check *check)
{
	g_autoptr(GDir) directory = g_dir_open(parent, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *path = g_build_filename(parent, name, NULL);

		if (holds_directories)
			restore_beneath(path, false, check);
		else
			restore_file(path, check);
	}
}

void saved_baselines_restore(const struct box_spec *spec, bool all, const struct baseline_check *check)
{
	g_autofree char *path = directory_for(spec, all ? NULL : spec->workspace);

	restore_beneath(path, all, check);
}
