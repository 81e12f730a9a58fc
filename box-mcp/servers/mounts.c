#include "box-mcp/servers/mounts.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/mount.h"
#include "common/toolchains/plan.h"

enum {
	MAX_EXPLAINED = 8
};

bool mounts_are_absent(const struct box_spec *spec)
{
	return !box_backend_candidate(spec->backend, spec->image, 0)->isolates;
}

bool mounts_show_system(const struct box_spec *spec)
{
	return !box_backend_runs_image(spec->backend, spec->image);
}

bool mounts_cover(const struct box_spec *spec, const char *inside)
{
	return box_plan_covers(json_object_get(spec->toolchains, "program"), inside) ||
	       box_path_beneath(inside, "/dev") || box_path_beneath(inside, "/proc") || mounts_are_absent(spec) ||
	       box_mount_holding(spec, inside) || (spec->workspace && box_path_beneath(inside, spec->workspace_target));
}

bool mounts_add(struct box_spec *spec, const char *path, GError **error)
{
	if (mounts_cover(spec, path))
		return true;
	struct box_mount *mount = box_mount_check(spec, path, NULL, false, error);

	if (mount)
		g_ptr_array_add(spec->mounts, mount);
	return mount != NULL;
}

char *mounts_advice(const struct box_spec *spec, const char *path, const char *written)
{
	const char *in_workspace = spec->workspace ? box_path_beneath(path, spec->workspace) : NULL;
	g_autofree char *inside = in_workspace ? g_build_filename(spec->workspace_target, in_workspace, NULL) : NULL;
	const char *rewrite = g_path_is_absolute(written) ? "" : " and write that full path";

	if (mounts_cover(spec, path))
		return g_strdup_printf("write it as %s, or use -w", path);
	if (inside)
		return g_strdup_printf("write it as %s, or add --mount %s%s", inside, path, rewrite);
	return g_strdup_printf("add --mount %s (with :rw to let it write)%s, or give a workspace with -w", path,
			       rewrite);
}

/* The word, or the value of an --option=value. */
static const char *value_of(const char *word)
{
	const char *equals = strchr(word, '=');

	return *word != '-' ? word : equals ? equals + 1 : "";
}

/* The host's path that a name seems to mean, if the server will not find it by that name. */
static char *hidden_path(const struct box_spec *spec, const char *name, const char *workdir, const char *directory)
{
	if (!*name || strlen(name) >= PATH_MAX)
		return NULL;
	/* Some servers expand a tilde themselves, but to the sandbox's home. */
	g_autofree char *meant = g_str_has_prefix(name, "~/") ? g_build_filename(g_get_home_dir(), name + 1, NULL)
							      : box_absolute_path(name, directory);
	g_autofree char *inside = box_absolute_path(name, workdir);
	g_autofree char *found = box_host_side(spec, inside);

	if (g_str_equal(meant, "/") || !g_file_test(meant, G_FILE_TEST_EXISTS) ||
	    (mounts_cover(spec, inside) && g_file_test(found, G_FILE_TEST_EXISTS)))
		return NULL;
	return g_steal_pointer(&meant);
}

char *mounts_explain_arguments(const struct box_spec *spec, const struct box_launch *launch, const char *directory)
{
	GString *text = g_string_new(NULL);
	const char *workdir = launch->workdir ? launch->workdir : spec->workspace_target;
	int count = 0;

	/* A running session may have mounts that the spec does not tell of, and an image has files of its own. */
	for (char **word = launch->argv + 1; !spec->session && !spec->image && *word && count < MAX_EXPLAINED; word++) {
		g_autofree char *path = hidden_path(spec, value_of(*word), workdir, directory);

		if (!path)
			continue;
		g_autofree char *advice = mounts_advice(spec, path, value_of(*word));

		g_string_append_printf(text, "%sthe argument %s is not visible in the sandbox: %s", count++ ? "; " : "",
				       *word, advice);
	}
	return g_string_free(text, count == 0);
}
