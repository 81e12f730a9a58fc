#include "box-exec/cli/doctor-disk.h"

#include "common/base/json.h"
#include "common/settings/layout.h"
#include "common/spec/abilities.h"
#include "common/workspace/project.h"

#include <sys/stat.h>

#define IMAGE "/var/lib/box.img"
#define VOLUME "/srv/box"

static json_t *volume_commands(void)
{
	return json_pack("[s s s s s]", "fallocate -l 20G " IMAGE " && chmod 600 " IMAGE, "mkfs.xfs -K " IMAGE,
			 "mkdir -p " VOLUME, "echo '" IMAGE " " VOLUME " xfs loop,prjquota,nofail 0 0' >>/etc/fstab",
			 "mount " VOLUME);
}

static bool check_backend(const char *name, GError **error)
{
	const struct box_abilities *backend = name ? box_backend_find(name) : NULL;

	return (backend && backend->isolates && backend->live_mounts) ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "use the native or nsjail backend",
			"no backend that has quotas is in use");
}

static bool check_volume(const char *workspace, const char *private_path, GError **error)
{
	struct stat st, scratch;

	if (!box_project_probe(private_path, workspace, error))
		return false;
	return (stat(workspace, &st) == 0 && stat(private_path, &scratch) == 0 && st.st_dev == scratch.st_dev) ||
	       box_fail(error, BOX_FAILED, "keep the workspace and box.local.host_root on one file system",
			"a sandbox's /tmp and $HOME are not on the workspace's file system");
}

json_t *doctor_examine_disk(const char *backend, const char *workspace)
{
	g_autofree char *private_path = box_private_path();
	g_autoptr(GError) error = NULL, unsupported = NULL;

	if (check_backend(backend, &error) && box_project_supported(workspace, &unsupported) &&
	    check_volume(workspace, private_path, &error))
		return json_pack("{ss sn sn s[]}", "cap", "quota", "cause", "fix", "commands");
	const GError *cause = error ? error : unsupported;

	g_assert(cause);
	bool needs_volume = box_error_is(unsupported, BOX_FAILED);
	const char *fix =
		needs_volume ? "for a hard cap, make a volume with these commands, set box.local.host_root to " VOLUME
			       ", keep workspaces there, and run box as root"
			     : box_error_hint(cause);

	return json_pack("{ss so so so}", "cap", "watchdog", "cause", box_json_text(cause->message), "fix",
			 box_json_text(fix), "commands", needs_volume ? volume_commands() : json_array());
}
