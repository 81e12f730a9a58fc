#include "common/workspace/quota-hold.h"

#include "common/base/rights.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns whether that was a change. */
static bool set_exempt(bool exempt)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	guint32 bit = CAP_TO_MASK(CAP_SYS_RESOURCE);

	if (syscall(SYS_capget, &header, sets) < 0 || (bool)(sets[0].effective & bit) == exempt)
		return false;
	sets[0].effective ^= bit;
	return syscall(SYS_capset, &header, sets) == 0;
}

static void hold_tree(struct box_quota_hold *hold, const char *tree, gint64 mib, gint64 entries, GError **error)
{
	g_autofree char *private_path = box_private_path();
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	if (tree && mib)
		hold->project = box_project_hold(private_path, tree, mib, entries, error);
	else if (tree)
		box_project_sweep_at(private_path, tree);
	box_rights_restore(&rights);
	hold->was_exempt = set_exempt(false);
}

void box_quota_hold(struct box_quota_hold *hold, const char *tree, gint64 mib, gint64 entries)
{
	if (geteuid() == 0)
		hold_tree(hold, tree, mib, entries, NULL);
}

/* A file has one project, and each tenant's store needs its own. */
char *box_quota_store_path(const char *skills_root, const char *tenant, GError **error)
{
	g_autofree char *path = g_build_filename(skills_root, "tenants", tenant, NULL);

	if (tenant)
		return g_steal_pointer(&path);
	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return g_strdup(skills_root);
	box_fail(error, BOX_BUSY, "give --tenant", "%s holds the stores of tenants", skills_root);
	return NULL;
}

void box_quota_hold_store(struct box_quota_hold *hold, const char *tenant, gint64 mib, gint64 entries)
{
	static bool has_warned;

	if (geteuid() != 0)
		return;
	const char *skills_root = box_config_string("local.skills_root");
	g_autoptr(GError) gap = NULL;
	g_autofree char *store = box_quota_store_path(skills_root, tenant, &gap);

	hold_tree(hold, store, mib, entries, &gap);
	if (gap && mib && !has_warned && box_project_supported(store ?: skills_root, NULL)) {
		box_warn(BOX_STORE_GAP "%s", gap->message);
		has_warned = true;
	}
}

void box_quota_hold_configured_store(struct box_quota_hold *hold, const char *tenant)
{
	box_quota_hold_store(hold, tenant, box_config_int("local.workspace_quota_mb"),
			     box_config_int("limits.max_workspace_entries"));
}

void box_quota_release(struct box_quota_hold *hold)
{
	g_auto(BoxRights) rights = { 0 };

	if (hold->was_exempt)
		set_exempt(true);
	if (hold->project) {
		box_act_as_self(&rights);
		box_project_release(hold->project);
	}
	*hold = (struct box_quota_hold){ 0 };
}
