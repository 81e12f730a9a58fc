#include "box-exec/keeper/git.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

static void add_mount(struct box_spec *spec, const char *source, const char *target, bool writable)
{
	if (!box_spec_find_mount(spec, target))
		g_ptr_array_add(spec->mounts, box_mount_new(source, target, writable));
	box_spec_sort_mounts(spec);
}

bool git_add_mounts(struct box_spec *spec, GError **error)
{
	const struct box_abilities *named = box_backend_find(spec->backend);
	const char *directory = box_json_string(spec->git, "directory"), *text = box_json_string(spec->git, "pointer");

	if (!directory || (named && (!named->isolates || !named->live_mounts)))
		return true;
	add_mount(spec, directory, directory, spec->workspace_writable);
	if (!text)
		return true;
	g_autofree char *scratch = g_build_filename(spec->private_path, "git", NULL);
	g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
	g_autofree char *path = g_build_filename(scratch, name, NULL);
	g_autofree char *target = g_build_filename(spec->workspace_target, ".git", NULL);
	BOX_AUTO_FD int parent = box_open_private_directory(scratch, error);

	if (parent < 0)
		return false;
	if (access(path, F_OK) < 0 && (!g_file_set_contents(path, text, -1, NULL) || chmod(path, 0644) < 0))
		return box_fail_errno(error, "cannot write %s", path);
	add_mount(spec, path, target, false);
	return true;
}

/*
 * In a file and not in variables, so that a repository's own name and address still come first. Files have another
 * owner in the sandbox than the index says, and by that git would take them all for changed, protected ones included.
 */
bool git_write_config(const struct sandbox *sandbox, GError **error)
{
	const char *identity = box_json_string(sandbox->spec->git, "identity");
	BOX_AUTO_FD int home =
		identity ? box_openat2(sandbox->scratch, "home", O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS) : -1;
	struct stat st;

	if (home < 0)
		return true;
	g_autofree char *text = g_strconcat("[core]\n\tcheckStat = minimal\n", identity, NULL);
	BOX_AUTO_FD int file = openat(home, ".gitconfig", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (file < 0 || !box_write_all(file, text, strlen(text)) || fchmod(file, 0644) < 0 || fstat(home, &st) < 0 ||
	    (geteuid() == 0 && fchown(file, st.st_uid, st.st_gid) < 0))
		/* On a full disk, a command is what makes room. */
		return errno == ENOSPC || errno == EDQUOT ||
		       box_fail_errno(error, "cannot write the sandbox's .gitconfig");
	return true;
}
