#include "box-langbot/sessions/tenant-quota.h"

#include "box-langbot/sessions/wait-queue.h"
#include "box-langbot/sessions/worker.h"
#include "common/base/file.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/spec/mount.h"
#include "common/workspace/project.h"

struct caps {
	char *private_path, *workspaces, *skills;
	gint64 mib, entries;
};

/* A tenant has one change under way at most, and so takes up one thread. Until its end only that touches `held`. */
struct quota {
	char *tenant;
	struct caps *wanted; /* NULL for none */
	struct {
		struct caps *caps; /* NULL for none */
		struct box_project *workspace, *skills;
		GError *failure;
	} held;
	bool changing;
	GQueue awaiting, requiring;
};

static GHashTable *quotas;

static struct caps *caps_for(const char *tenant)
{
	struct caps *caps = g_rc_box_new(struct caps);

	*caps = (struct caps){ box_private_path(), box_workspace_path(NULL), box_skills_path(tenant),
			       box_config_int("admission.workspace_quota_mb"),
			       box_config_int("limits.max_workspace_entries") };
	return caps;
}

static void caps_clear(void *box)
{
	struct caps *caps = box;

	g_free(caps->private_path);
	g_free(caps->workspaces);
	g_free(caps->skills);
}

static void caps_set(struct caps **place, struct caps *caps)
{
	if (*place)
		g_rc_box_release_full(*place, caps_clear);
	*place = caps;
}

static bool caps_equal(const struct caps *a, const struct caps *b)
{
	if (!a || !b)
		return a == b;
	return a->mib == b->mib && a->entries == b->entries && g_str_equal(a->private_path, b->private_path) &&
	       g_str_equal(a->workspaces, b->workspaces) && g_str_equal(a->skills, b->skills);
}

static struct box_project *hold_tree(const struct caps *caps, const char *tree, GError **error)
{
	BOX_AUTO_FD int made = box_make_like_parent(tree);

	if (made >= 0)
		return box_project_hold(caps->private_path, tree, caps->mib, caps->entries, error);
	box_fail_errno(error, "cannot create %s", tree);
	return NULL;
}

/* On a thread. The earlier holds go last, so that a change of the cap leaves no moment without one. */
static void change(void *state)
{
	struct quota *quota = state;
	const struct caps *caps = quota->held.caps;
	G_GNUC_UNUSED g_autoptr(BoxProject) old_workspace = g_steal_pointer(&quota->held.workspace);
	G_GNUC_UNUSED g_autoptr(BoxProject) old_skills = g_steal_pointer(&quota->held.skills);

	if (!caps)
		return;
	g_autofree char *root = box_resolve_existing(caps->workspaces), *skills = box_resolve_existing(caps->skills);
	/* Not resolved, since a symlink here could lead to another's files. */
	g_autofree char *workspace = g_build_filename(root, "tenants", quota->tenant, NULL);

	quota->held.workspace = hold_tree(caps, workspace, &quota->held.failure);
	if (quota->held.workspace)
		box_project_stand_by(quota->held.workspace);
	quota->held.skills = hold_tree(caps, skills, quota->held.failure ? NULL : &quota->held.failure);
}

static void on_changed(void *state);

static void start_change(struct quota *quota)
{
	if (quota->changing)
		return;
	quota->changing = true;
	g_clear_error(&quota->held.failure);
	caps_set(&quota->held.caps, quota->wanted ? g_rc_box_acquire(quota->wanted) : NULL);
	worker_run(WORKER_WALKS, change, on_changed, quota);
}

static GError *explain(const GError *failure)
{
	GError *error = NULL;

	if (failure)
		box_fail(&error, BOX_BACKEND_UNAVAILABLE, box_error_hint(failure),
			 "admission mode needs a hard quota on this tenant's files: %s", failure->message);
	return error;
}

static void on_changed(void *state)
{
	struct quota *quota = state;

	quota->changing = false;
	if (!caps_equal(quota->wanted, quota->held.caps)) {
		start_change(quota);
		return;
	}
	g_autoptr(GError) error = explain(quota->held.failure);

	wait_queue_release(&quota->requiring, error);
	wait_queue_release(&quota->awaiting, NULL);
	/* A resumed call may have asked for another change. */
	if (quota->changing || quota->wanted)
		return;
	g_hash_table_remove(quotas, quota->tenant);
	g_free(quota->tenant);
	g_free(quota);
}

static struct quota *find(const char *tenant)
{
	return quotas ? g_hash_table_lookup(quotas, tenant) : NULL;
}

/* Returns NULL if there is nothing to wait for. */
static struct quota *hold(const char *tenant)
{
	struct quota *quota = find(tenant);

	if (!quotas)
		quotas = g_hash_table_new(g_str_hash, g_str_equal);
	if (!quota) {
		quota = g_new0(struct quota, 1);
		quota->tenant = g_strdup(tenant);
		g_hash_table_insert(quotas, quota->tenant, quota);
	}
	caps_set(&quota->wanted, caps_for(tenant));
	if (!quota->changing && !quota->held.failure && caps_equal(quota->wanted, quota->held.caps))
		return NULL;
	start_change(quota);
	return quota;
}

bool tenant_quota_await(const char *tenant, struct call *call, void (*resume)(struct call *call))
{
	struct quota *quota = hold(tenant);

	if (quota)
		wait_queue_add(&quota->awaiting, call, resume);
	return quota != NULL;
}

bool tenant_quota_require(struct call *call, void (*resume)(struct call *call))
{
	struct quota *quota = hold(call->tenant);

	if (quota)
		wait_queue_add(&quota->requiring, call, resume);
	return quota != NULL;
}

void tenant_quota_release(const char *tenant)
{
	struct quota *quota = find(tenant);

	if (!quota)
		return;
	caps_set(&quota->wanted, NULL);
	start_change(quota);
}
