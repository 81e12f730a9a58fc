#include "common/spec/host-path.h"

#include "common/base/file.h"
#include "common/spec/abilities.h"

#include <errno.h>
#include <linux/openat2.h>
#include <unistd.h>

static bool is_mounted_over(const struct box_spec *spec, const char *path)
{
	for (guint i = 0; i < spec->mounts->len; i++)
		if (box_path_beneath(path, ((const struct box_mount *)spec->mounts->pdata[i])->target))
			return true;
	return false;
}

const char *box_host_path(const struct box_spec *spec)
{
	const char *path = spec->project ? spec->workspace : NULL;

	if (!path || box_path_beneath(path, spec->workspace_target) || box_path_beneath(path, "/usr") ||
	    g_str_equal(path, BOX_HOME) || is_mounted_over(spec, path))
		return NULL;
	return path;
}

char *box_host_path_translate(const struct box_spec *spec, const char *path)
{
	const char *host_path = box_host_path(spec), *rest = host_path ? box_path_beneath(path, host_path) : NULL;

	return rest ? g_build_filename(spec->workspace_target, rest, NULL) : g_strdup(path);
}

/* Elsewhere the two paths are not one place: commands see the whole host, or only copies. */
static bool has_both_paths(const struct box_spec *spec)
{
	const struct box_abilities *backend = box_backend_candidate(spec->backend, false, 0);

	return box_host_path(spec) && backend && backend->isolates && backend->live_mounts;
}

bool box_host_path_add_twins(const struct box_spec *sandbox, struct box_spec *wanted, GError **error)
{
	if (!has_both_paths(sandbox) || is_mounted_over(wanted, sandbox->workspace))
		return true;
	for (guint i = 0, count = wanted->mounts->len; i < count; i++) {
		const struct box_mount *mount = wanted->mounts->pdata[i];
		g_autofree char *target = box_host_path_translate(sandbox, mount->target);
		const struct box_mount *twin = box_spec_find_mount(wanted, target);

		if (!twin)
			g_ptr_array_add(wanted->mounts, box_mount_new(mount->source, target, mount->writable));
		else if (!box_mount_equal(twin, mount))
			return box_fail(error, BOX_BAD_MOUNT, "give each its own target",
					"two different mounts have the targets %s and %s, which are one place",
					mount->target, target);
	}
	box_spec_sort_mounts(wanted);
	return true;
}

bool box_host_path_has_twin(const struct box_spec *spec, const char *target)
{
	g_autofree char *twin = box_host_path_translate(spec, target);

	return !g_str_equal(twin, target) && box_spec_find_mount(spec, twin);
}

bool box_host_path_link(const struct box_spec *spec, int directory, const char *place, GError **error)
{
	g_autofree char *parent_path = g_path_get_dirname(place), *name = g_path_get_basename(place);
	BOX_AUTO_FD int parent = box_make_directories(directory, parent_path, 0755, RESOLVE_IN_ROOT);

	return (parent >= 0 && (symlinkat(spec->workspace_target, parent, name) == 0 || errno == EEXIST)) ||
	       box_fail_errno(error, "cannot show the workspace at %s", spec->workspace);
}
