#include "box-exec/backends/docker/binds.h"

#include "box-exec/backends/docker/engine.h"
#include "box-exec/backends/provider/serve.h"
#include "box-exec/init/mount-report.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Podman joins a mount's fields into a line of CSV, without quoting them. */
#define SPECIAL_IN_CSV ",\"\r\n"

struct bind {
	struct box_mount *mount;
	int source; /* held open, so that its inode's number cannot go to another file */
};

static GArray *binds;

static void clear_bind(void *element)
{
	struct bind *bind = element;

	box_mount_free(bind->mount);
	box_close_fd(&bind->source);
}

void binds_forget(void)
{
	g_clear_pointer(&binds, g_array_unref);
}

/* A source had no symlink in it when it was checked. */
static bool hold(const char *source, const char *target, bool writable)
{
	int fd = box_openat2(AT_FDCWD, source, O_PATH, 0, RESOLVE_NO_SYMLINKS);

	if (fd >= 0)
		g_array_append_vals(binds, &(struct bind){ box_mount_new(source, target, writable), fd }, 1);
	return fd >= 0;
}

/* Whether another mount has that place, or lies between it and `parent`. */
static bool is_covered(const char *target, const struct box_mount *parent, const GPtrArray *mounts)
{
	for (guint i = 0; i < binds->len; i++)
		if (g_str_equal(g_array_index(binds, struct bind, i).mount->target, target))
			return true;
	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *other = mounts->pdata[i];

		if (other != parent && box_path_beneath(other->target, parent->target) &&
		    box_path_beneath(target, other->target))
			return true;
	}
	return false;
}

static void hold_submount(const char *source, const GPtrArray *mounts)
{
	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *parent = mounts->pdata[i];
		const char *inside = parent->writable ? NULL : box_path_beneath(source, parent->source);
		g_autofree char *target = inside && *inside ? g_build_filename(parent->target, inside, NULL) : NULL;

		/* One that cannot be opened is hidden by another, or is out of this user's reach. */
		if (target && !is_covered(target, parent, mounts))
			hold(source, target, false);
	}
}

/* Many engines leave writable what is mounted beneath a read-only mount, so each of those is asked for by itself. */
static bool hold_submounts(const GPtrArray *mounts, GError **error)
{
	FILE *table = setmntent("/proc/self/mounts", "re");
	char line[8 * PATH_MAX];
	struct mntent entry;

	if (!table)
		return box_fail_errno(error, "cannot read /proc/self/mounts");
	while (getmntent_r(table, &entry, line, sizeof(line)))
		hold_submount(entry.mnt_dir, mounts);
	endmntent(table);
	return true;
}

static bool request_as_text(json_t *host_config, const struct box_mount *mount, GError **error)
{
	if (strchr(mount->source, ':') || strchr(mount->target, ':'))
		return box_fail(error, BOX_BAD_MOUNT, "rename it, or mount a directory above it",
				"Podman cannot mount %s: it has both a colon and a comma, quote or line break",
				mount->source);
	json_array_append_new(
		json_object_get(host_config, "Binds"),
		json_sprintf("%s:%s:%s", mount->source, mount->target, mount->writable ? "rw,rbind" : "ro,bind"));
	return true;
}

static bool request(json_t *host_config, const struct box_mount *mount, GError **error)
{
	if (!g_utf8_validate(mount->source, -1, NULL))
		return box_fail(error, BOX_BAD_MOUNT, "rename it", "an engine cannot mount %s, which is not UTF-8",
				mount->source);
	if (engine_is_podman() && (strpbrk(mount->source, SPECIAL_IN_CSV) || strpbrk(mount->target, SPECIAL_IN_CSV)))
		return request_as_text(host_config, mount, error);
	json_t *object = json_pack("{ss ss ss sb}", "Type", "bind", "Source", mount->source, "Target", mount->target,
				   "ReadOnly", !mount->writable);

	/* To Podman, any BindOptions mean NonRecursive, whatever its value. */
	if (!mount->writable)
		json_object_set_new(object, "BindOptions", json_pack("{sb}", "NonRecursive", true));
	json_array_append_new(json_object_get(host_config, "Mounts"), object);
	return true;
}

bool binds_request(json_t *host_config, const GPtrArray *mounts, GError **error)
{
	binds_forget();
	binds = g_array_new(FALSE, FALSE, sizeof(struct bind));
	g_array_set_clear_func(binds, clear_bind);
	json_object_set_new(host_config, "Mounts", json_array());
	json_object_set_new(host_config, "Binds", json_array());
	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *mount = mounts->pdata[i];

		if (!hold(mount->source, mount->target, mount->writable))
			return box_fail(error, BOX_BAD_MOUNT,
					"check that it is still there, and has not become a symlink",
					"cannot mount %s: %s", mount->source, g_strerror(errno));
	}
	if (!hold_submounts(mounts, error))
		return false;
	for (guint i = 0; i < binds->len; i++)
		if (!request(host_config, g_array_index(binds, struct bind, i).mount, error))
			return false;
	return true;
}

json_t *binds_targets(void)
{
	json_t *targets = json_array();

	for (guint i = 0; i < binds->len; i++)
		json_array_append_new(targets, json_string(g_array_index(binds, struct bind, i).mount->target));
	return targets;
}

size_t binds_report_length(void)
{
	return sizeof(struct mount_report_kernel) + binds->len * sizeof(struct mount_report_file);
}

/* When the container's file was last changed, in microseconds; or -1. */
static gint64 changed_inside(const char *name, const char *path)
{
	g_auto(EngineCall) call = { .method = "HEAD" };
	g_autofree char *escaped = g_uri_escape_string(path, NULL, FALSE);
	gsize length;

	if (!engine_call(&call, NULL, "/containers/%s/archive?path=%s", name, escaped))
		return -1;
	g_autofree char *text = (char *)g_base64_decode(
		g_hash_table_lookup(call.headers, "x-docker-container-path-stat") ?: "", &length);
	json_auto_t *st = json_loadb(text, length, 0, NULL);
	const char *mtime = box_json_string(st, "mtime");
	g_autoptr(GDateTime) time = mtime ? g_date_time_new_from_iso8601(mtime, NULL) : NULL;

	return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time) : -1;
}

/* The same time of change settles it without touching the workspace. Failing that, a file is left there briefly. */
static bool check_workspace(const char *name, GError **error)
{
	const struct box_spec *spec = provider.spec;
	gint64 inside = changed_inside(name, spec->workspace_target);
	struct stat st;

	if (stat(spec->workspace, &st) == 0 &&
	    ABS(inside - (st.st_mtim.tv_sec * G_USEC_PER_SEC + st.st_mtim.tv_nsec / 1000)) <= 1)
		return true;
	g_autofree char *here = g_strdup_printf("%s/.%s", spec->workspace, name);
	g_autofree char *there = g_strdup_printf("%s/.%s", spec->workspace_target, name);
	bool same = mknod(here, S_IFREG | 0600, 0) == 0 && changed_inside(name, there) >= 0;

	unlink(here);
	return same ||
	       box_fail(error, BOX_BAD_MOUNT, SAME_PATH_HINT,
			"the workspace %s is a different directory for the engine than for box", spec->workspace);
}

/* A shared file system that is mounted twice, such as a Windows drive under WSL, has two device numbers. */
static bool is_same_file(int source, const struct mount_report_file *seen)
{
	struct stat st;

	return !seen->error && fstat(source, &st) == 0 && st.st_ino == seen->inode &&
	       (st.st_dev == seen->device ||
		(st.st_ctim.tv_sec == seen->changed_sec && st.st_ctim.tv_nsec == seen->changed_nsec));
}

static bool is_other_kernel(const guint8 *report)
{
	g_autoptr(GString) own = box_read_at(AT_FDCWD, MOUNT_REPORT_BOOT_ID, PATH_MAX);

	return own && strncmp(own->str, (const char *)report, sizeof(struct mount_report_kernel)) != 0;
}

/* A virtual machine, such as Docker Desktop's, numbers the files that are shared with it in its own way. */
static bool verify_loosely(const char *container, GError **error)
{
	provider_warn("the engine runs on another kernel, so box cannot tell whether a mount was swapped as it started",
		      "mount no path that lies inside a directory which another sandbox can write");
	return !provider.spec->workspace || check_workspace(container, error);
}

bool binds_verify(const guint8 *report, const char *container, GError **error)
{
	for (guint i = 0; i < binds->len; i++) {
		const struct bind *bind = &g_array_index(binds, struct bind, i);
		struct mount_report_file seen;

		memcpy(&seen, report + sizeof(struct mount_report_kernel) + i * sizeof(seen), sizeof(seen));
		if (is_same_file(bind->source, &seen))
			continue;
		if (seen.error)
			return box_fail(error, BOX_BAD_MOUNT, "let the sandbox's user enter the directories above it",
					"cannot find the mount at %s in the container: %s", bind->mount->target,
					g_strerror((int)seen.error));
		if (is_other_kernel(report))
			return verify_loosely(container, error);
		return box_fail(
			error, BOX_BAD_MOUNT, SAME_PATH_HINT,
			"%s is not the same for the engine as for box, or was replaced as the container started",
			bind->mount->source);
	}
	return true;
}
