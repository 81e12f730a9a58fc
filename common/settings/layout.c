#include "common/settings/layout.h"

#include "common/base/file.h"
#include "common/base/path-route.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/settings/history.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_tenant_name(const char *name)
{
	return *name && *name != '.' && strlen(name) <= NAME_MAX &&
	       !name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")];
}

static char *tenant_path(const char *root_key, const char *tenant)
{
	return g_build_filename(box_config_string(root_key), tenant ? "tenants" : NULL, tenant, NULL);
}

/* Symlinks do not count: a command with the whole default workspace could have left them. */
static bool collect_tenants(const char *root_key, const char *prefix, GPtrArray *tenants, GError **error)
{
	g_autofree char *path = g_build_filename(box_config_string(root_key), "tenants", NULL);
	BOX_AUTO_FD int directory = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (directory < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
		return true;
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	if (!names)
		return box_fail_errno(error, "cannot list the tenants in %s", path);
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];
		struct stat st;

		if (g_str_has_prefix(name, prefix) && is_tenant_name(name) &&
		    fstatat(directory, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode))
			g_ptr_array_add(tenants, g_strdup(name));
	}
	return true;
}

/*
 * A project in the workspace may have a tenants/ of its own, so there only LangBot's kind of name counts. Once a
 * command could have made one, it counts only if it is on record. The store alone will not do: LangBot may keep a
 * tenant's skills elsewhere.
 */
static bool collect_workspace_tenants(GPtrArray *tenants, GError **error)
{
	if (!collect_tenants("local.default_workspace", "ws-", tenants, error))
		return false;
	if (tenants->len == 0)
		return true;
	/* After the listing, so that no sandbox can start and make one in between. */
	g_autofree char *path = g_build_filename(box_config_string("local.default_workspace"), "tenants", NULL);
	g_auto(BoxRoute) route = box_route_trace(path);
	g_autofree char *written = box_history_find_written(route.resolved);

	for (guint i = written ? tenants->len : 0; i-- > 0;)
		if (!box_history_has_tenant(tenants->pdata[i]))
			g_ptr_array_remove_index_fast(tenants, i);
	return true;
}

bool box_note_writable(const char *path, GError **error)
{
	g_autoptr(GPtrArray) tenants = g_ptr_array_new_with_free_func(g_free);

	if (box_history_has_written(path))
		return true;
	if (!collect_workspace_tenants(tenants, error))
		return false;
	for (guint i = 0; i < tenants->len; i++)
		if (!box_history_note_tenant(tenants->pdata[i], error))
			return false;
	return box_history_note_written(path, error);
}

static bool refuse_to_choose(const GPtrArray *sorted, GError **error)
{
	g_autoptr(GString) names = g_string_new(sorted->pdata[0]);

	for (guint i = 1; i < sorted->len; i++)
		if (!g_str_equal(sorted->pdata[i], sorted->pdata[i - 1]))
			g_string_append_printf(names, ", %s", (char *)sorted->pdata[i]);
	return box_fail(error, BOX_USAGE, "choose one with --tenant", "%s holds several tenants: %s",
			box_config_string("local.host_root"), names->str);
}

bool box_choose_tenant(const char *requested, char **tenant, GError **error)
{
	*tenant = NULL;
	if (requested && !is_tenant_name(requested))
		return box_fail(error, BOX_USAGE, "give the name of a directory in tenants/",
				"--tenant \"%s\" is not a tenant's name", requested);
	if (requested) {
		*tenant = g_strdup(requested);
		return true;
	}
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

	if (!collect_workspace_tenants(found, error) || !collect_tenants("local.skills_root", "", found, error))
		return false;
	if (found->len == 0)
		return true;
	g_ptr_array_sort(found, box_compare_strings);
	if (!g_str_equal(found->pdata[0], found->pdata[found->len - 1]))
		return refuse_to_choose(found, error);
	*tenant = g_strdup(found->pdata[0]);
	return true;
}

char *box_workspace_path(const char *tenant)
{
	return tenant_path("local.default_workspace", tenant);
}

char *box_skills_path(const char *tenant)
{
	return tenant_path("local.skills_root", tenant);
}

char *box_private_path(void)
{
	return g_build_filename(box_config_string("local.host_root"), BOX_PRIVATE_DIRECTORY, NULL);
}

char *box_runtime_path(void)
{
	const char *own = g_getenv("BOX_RUNTIME_DIR"), *shared = g_getenv("XDG_RUNTIME_DIR");

	if (own && *own)
		return box_absolute_path(own, NULL);
	if (shared && shared[0] == '/')
		return box_absolute_path("box", shared);
	uid_t user = geteuid();

	return user == 0 ? g_strdup("/run/box") : g_strdup_printf("/tmp/box-%u", user);
}

int box_open_runtime_directory(GError **error)
{
	g_autofree char *path = box_runtime_path();

	return box_open_private_directory(path, error);
}

GPtrArray *box_list_runtime_directory(int directory, const char *suffix)
{
	GPtrArray *names = box_list_directory(directory);

	for (guint i = names ? names->len : 0; i-- > 0;)
		if (!g_str_has_suffix(names->pdata[i], suffix))
			g_ptr_array_remove_index_fast(names, i);
	return names;
}
