#include "box-image/commit/commit.h"

#include "box-image/commit/pack.h"
#include "box-image/store/layer.h"
#include "box-image/store/record.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/images/image.h"
#include "common/images/reference.h"
#include "common/spec/writable-root.h"
#include "common/workspace/session-files.h"

#include <fcntl.h>
#include <mntent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A directory that a command has put in the place of box's link to the workspace is the session's own. */
static bool is_directory_in(const char *upper, const char *path)
{
	BOX_AUTO_FD int top = box_open_directory(AT_FDCWD, upper);
	BOX_AUTO_FD int found = box_open_beneath(top, path + 1, O_PATH | O_DIRECTORY);

	return found >= 0;
}

/* The kernel knows where each mount is, whichever of the image's symlinks its target has passed. */
static char **list_box_paths(const json_t *facts, const char *upper, GError **error)
{
	static const char *const own[] = { "/dev",           "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
					   BOX_APT_SETTINGS, NULL };
	g_autofree char *table = g_strdup_printf("/proc/%d/mounts", (int)box_json_int(facts, "init"));
	g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
	const char *link = box_json_string(facts, "link");
	FILE *mounts = setmntent(table, "re");

	if (!mounts) {
		box_fail_errno(error, "cannot read the session's mounts in %s", table);
		return NULL;
	}
	for (const struct mntent *mount; (mount = getmntent(mounts));)
		g_strv_builder_add(paths, mount->mnt_dir);
	endmntent(mounts);
	g_strv_builder_addv(paths, (const char **)own);
	if (link && !is_directory_in(upper, link))
		g_strv_builder_add(paths, link);
	return g_strv_builder_end(paths);
}

G_GNUC_NORETURN static void run_packer(const char *upper, char *const *omitted, int output, int report)
{
	GError *error = NULL;

	box_override_own_modes();
	if (pack_changes(upper, omitted, output, &error))
		_exit(0);
	json_dumpfd(box_error_to_json(error), report, 0);
	_exit(1);
}

/* A packer that was cut off by the store's failure has nothing to add to that. */
static bool await_packer(pid_t packer, int report, GError **error)
{
	int status = -1;

	TEMP_FAILURE_RETRY(waitpid(packer, &status, 0));
	lseek(report, 0, SEEK_SET);
	json_auto_t *failure = json_loadfd(report, 0, NULL);

	if (failure) {
		g_clear_error(error);
		return box_error_from_json(failure, error);
	}
	return !*error &&
	       (status == 0 || box_fail(error, BOX_FAILED, NULL, "reading the session's files was cut short"));
}

static json_t *record_on_top(struct store *store, const struct box_image *base, const char *diff_id, const char *name,
			     GError **error)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *created = g_date_time_format(now, "%FT%TZ");
	json_auto_t *config = json_deep_copy(base->config);

	json_array_append_new(json_object_get(json_object_get(config, "rootfs"), "diff_ids"), json_string(diff_id));
	json_array_append_new(json_object_get(config, "history"),
			      json_pack("{ss ss}", "created", created, "created_by", "box image commit"));
	json_object_set_new(config, "created", json_string(created));
	g_autofree char *text = box_json_dump(config);
	g_autoptr(GString) bytes = g_string_new(text);

	return record_image(store, &(struct image_source){ .name = name, .config = bytes }, error);
}

/* The changes go through a tar, so that the store treats them as it does any stranger's layer. */
static json_t *commit_changes(const char *upper, char *const *omitted, const struct box_image *base, const char *name,
			      GError **error)
{
	BOX_AUTO_FD int report = memfd_create("report", MFD_CLOEXEC);
	int ends[2];
	pid_t packer = report < 0 || pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (packer < 0) {
		box_fail_errno(error, "cannot start a process to read the session's files");
		return NULL;
	}
	close(ends[packer != 0]);
	if (packer == 0) {
		signal(SIGPIPE, SIG_DFL);
		run_packer(upper, omitted, ends[1], report);
	}
	g_autoptr(Store) store = store_open(error);
	g_autofree char *diff_id = store ? layer_add(store, ends[0], NULL, NULL, error) : NULL;

	close(ends[0]);
	return await_packer(packer, report, error) ? record_on_top(store, base, diff_id, name, error) : NULL;
}

json_t *commit_session(const struct box_spec *spec, const char *name, GError **error)
{
	g_autoptr(BoxSessionFiles) session = box_session_files_find(spec);

	if (!session) {
		box_fail(error, BOX_SESSION_NOT_FOUND,
			 "a root's changes go when its session stops or has been idle for box.session_ttl_sec",
			 "the session \"%s\" is not running", spec->session);
		return NULL;
	}
	g_autofree char *facts_path = g_build_filename(session->scratch, BOX_ROOT_FACTS, NULL);
	g_autofree char *upper = g_build_filename(session->scratch, BOX_ROOT_CHANGES, NULL);
	json_auto_t *facts = json_load_file(facts_path, 0, NULL);

	if (!box_is_digest(box_json_string(json_object_get(facts, "image"), "id"))) {
		box_fail(error, BOX_SESSION_CONFLICT, "start a session with --image and --writable-root",
			 "the session \"%s\" has no writable root on an image of box's store", spec->session);
		return NULL;
	}
	g_autofree char *store = box_images_path();
	g_autoptr(BoxImage) base = box_image_hold_entry(store, json_object_get(facts, "image"), error);
	g_auto(GStrv) omitted = base ? list_box_paths(facts, upper, error) : NULL;

	return omitted ? commit_changes(upper, omitted, base, name, error) : NULL;
}
