#include "common/workspace/session-files.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/client/job.h"
#include "common/settings/layout.h"
#include "common/spec/abilities.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	PATIENCE_MS = 60000 /* the session may be starting */
};

static struct box_mount find_directory(const struct box_session_files *files, const char *name, const char *target)
{
	const struct box_abilities *backend = box_backend_find(files->spec->backend);
	const struct box_mount *mount = box_spec_find_mount(files->spec, target);
	g_autofree char *own = g_build_filename(files->scratch, name, NULL);
	char *resolved = realpath(own, NULL);

	if (backend && !backend->isolates)
		return (struct box_mount){ resolved, g_steal_pointer(&own), true };
	if (mount) {
		g_free(resolved);
		resolved = backend && backend->live_mounts ? g_strdup(mount->source) : NULL;
	}
	return (struct box_mount){ resolved, g_strdup(target), resolved && !mount };
}

struct box_session_files *box_session_files_find(const struct box_spec *spec)
{
	struct box_request show = { .op = "show", .tenant = spec->tenant, .session = spec->session };
	g_autoptr(GError) not_running = NULL;
	json_auto_t *reply = spec->session ? box_ask(&show, PATIENCE_MS, &not_running) : NULL;
	const json_t *session = json_object_get(reply, "session");
	const char *id = box_json_string(session, "sandbox_id");

	if (!id)
		return NULL;
	struct box_session_files *files = g_new0(struct box_session_files, 1);

	files->scratch = g_build_filename(spec->private_path, "sandboxes", id, NULL);
	files->spec = box_spec_from_json(session);
	files->tmp = find_directory(files, "tmp", "/tmp");
	files->home = find_directory(files, "home", BOX_HOME);
	files->deleted_bytes = box_json_int(json_object_get(session, "disk_usage"), "deleted_bytes");
	return files;
}

void box_session_files_free(struct box_session_files *files)
{
	if (!files)
		return;
	g_free(files->scratch);
	g_free(files->tmp.source);
	g_free(files->tmp.target);
	g_free(files->home.source);
	g_free(files->home.target);
	box_spec_free(files->spec);
	g_free(files);
}

/* A remote sandbox chooses its own home. */
bool box_may_be_session_file(const struct box_spec *spec, const char *path)
{
	return box_path_beneath(path, "/tmp") || box_path_beneath(path, "/home") || box_path_beneath(path, "/root") ||
	       box_path_beneath(path, spec->private_path);
}

bool box_session_files_in_other_mount(const struct box_session_files *files, const char *path)
{
	for (guint i = 0; i < files->spec->mounts->len; i++) {
		const char *target = ((const struct box_mount *)files->spec->mounts->pdata[i])->target;

		if (box_path_beneath(path, target) && !box_path_beneath(files->tmp.target, target) &&
		    !box_path_beneath(files->home.target, target))
			return true;
	}
	return false;
}

int box_session_files_create(const struct box_session_files *files, const char *name)
{
	g_autofree char *apart = g_build_filename(files->scratch, BOX_TOOLS_TMP, NULL);
	g_auto(BoxRights) rights = { 0 };

	if (!files->tmp.writable)
		mkdir(apart, 0700);
	BOX_AUTO_FD int directory = open(files->tmp.writable ? files->tmp.source : apart, O_PATH | O_CLOEXEC);

	if (directory < 0 || !box_act_as_owner_of(&rights, directory, NULL))
		return -1;
	return openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

int box_session_files_open_saved(const struct box_session_files *files, const char *path)
{
	const char *name = box_path_beneath(path, files->tmp.target);
	g_autofree char *apart = name && *name ? g_build_filename(files->scratch, BOX_TOOLS_TMP, name, NULL) : NULL;

	return apart ? open(apart, O_RDONLY | O_CLOEXEC) : -1;
}

int box_open_spool(void)
{
	g_autofree char *directory = box_private_path();
	g_autofree char *path = g_build_filename(directory, "spool-XXXXXX", NULL);
	int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0)
		unlink(path);
	return fd;
}
