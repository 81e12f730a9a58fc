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

void box_quota_hold(struct box_quota_hold *hold, const char *tree, gint64 mib, gint64 entries)
{
	g_auto(BoxRights) rights = { 0 };

	if (geteuid() != 0)
		return;
	if (tree && mib) {
		g_autofree char *private_path = box_private_path();

		box_act_as_self(&rights);
		hold->project = box_project_hold(private_path, tree, mib, entries, NULL);
	}
	hold->was_exempt = set_exempt(false);
}

/* A file has one project, and each tenant's store needs its own. */
char *box_quota_store_path(const char *skills_root, const char *tenant)
{
	g_autofree char *path = g_build_filename(skills_root, "tenants", tenant, NULL);

	if (tenant)
		return g_steal_pointer(&path);
	return g_file_test(path, G_FILE_TEST_IS_DIR) ? NULL : g_strdup(skills_root);
}

void box_quota_hold_store(struct box_quota_hold *hold, const char *tenant, gint64 mib, gint64 entries)
{
	g_autofree char *store = box_quota_store_path(box_config_string("local.skills_root"), tenant);

	box_quota_hold(hold, store, mib, entries);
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
