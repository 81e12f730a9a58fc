#include "box-exec/backends/docker/host-path.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/spec/host-path.h"

#include <fcntl.h>

static const struct box_mount *find_bind(const GPtrArray *binds, const char *target)
{
	for (guint i = 0; i < binds->len; i++)
		if (g_str_equal(((const struct box_mount *)binds->pdata[i])->target, target))
			return binds->pdata[i];
	return NULL;
}

/* Without a bind, the directory is the engine's tmpfs, which is out of reach. */
static bool link_in(const struct box_spec *spec, const struct box_mount *own, GError **error)
{
	if (!own)
		return true;
	BOX_AUTO_FD int directory = open(own->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_auto(BoxRights) rights = { 0 };

	if (directory < 0)
		return box_fail_errno(error, "cannot open %s", own->source);
	return box_act_as_owner_of(&rights, directory, error) &&
	       box_host_path_link(spec, directory, box_path_beneath(spec->workspace, own->target), error);
}

/* The workspace must not hide such a bind, nor be given its mount point. */
static bool overlaps_other_bind(const char *host_path, const GPtrArray *binds)
{
	for (guint i = 0; i < binds->len; i++) {
		const char *target = ((const struct box_mount *)binds->pdata[i])->target;

		if (box_path_beneath(target, host_path) || box_path_beneath(host_path, target))
			return true;
	}
	return false;
}

static void repeat_binds(const struct box_spec *spec, GPtrArray *binds)
{
	for (guint i = 0, count = binds->len; i < count; i++) {
		const struct box_mount *bind = binds->pdata[i];
		const char *rest = box_path_beneath(bind->target, spec->workspace_target);
		g_autofree char *target = rest ? g_build_filename(spec->workspace, rest, NULL) : NULL;

		if (target)
			g_ptr_array_add(binds, box_mount_new(bind->source, target, bind->writable));
	}
}

/* Under a second mount, a command that clears out /tmp or $HOME would empty the project. */
static const char *find_own_directory(const char *host_path)
{
	if (box_path_beneath(host_path, "/tmp"))
		return "/tmp";
	if (box_path_beneath(host_path, "/var/tmp"))
		return "/var/tmp";
	return box_path_beneath(host_path, BOX_HOME) ? BOX_HOME : NULL;
}

/* A guard in a mount that has a twin is there under both paths. */
static void drop_repeated_guards(const struct box_spec *spec, GPtrArray *binds)
{
	for (guint i = binds->len; i-- > 0;) {
		const char *target = ((const struct box_mount *)binds->pdata[i])->target;
		g_autofree char *twin = box_host_path_translate(spec, target);

		if (!g_str_equal(twin, target) && find_bind(binds, twin))
			g_ptr_array_remove_index(binds, i);
	}
}

bool host_path_plan(const struct box_spec *spec, GPtrArray *binds, GError **error)
{
	const char *host_path = box_host_path(spec), *own = host_path ? find_own_directory(host_path) : NULL;

	drop_repeated_guards(spec, binds);
	if (own)
		return link_in(spec, find_bind(binds, own), error);
	if (host_path && !overlaps_other_bind(host_path, binds))
		repeat_binds(spec, binds);
	return true;
}
