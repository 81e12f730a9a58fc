/* Puts box's own writes under a project quota, where there can be one. For anyone but root this does nothing. */
#pragma once

#include "common/workspace/project.h"

#define BOX_STORE_GAP "the skill store has no quota, since "

/* It starts as zeros. */
typedef struct box_quota_hold {
	struct box_project *project;
	bool was_exempt;
} BoxQuotaHold;

/*
 * Gives up this thread's exemption from quotas, whoever has set them. Unless `tree` is NULL, it also caps that tree if
 * it can or, if `mib` is 0, lifts what a killed holder has left there.
 */
void box_quota_hold(struct box_quota_hold *hold, const char *tree, gint64 mib, gint64 entries);

/* The same for a tenant's skill store, which has a cap to itself. The tenant may be NULL. It warns if the file system
 * has quotas and the store gets none. */
void box_quota_hold_store(struct box_quota_hold *hold, const char *tenant, gint64 mib, gint64 entries);

/* The store that such a hold caps. It fails for the one that holds the tenants' own. */
char *box_quota_store_path(const char *skills_root, const char *tenant, GError **error);

/* With the cap that the config sets. */
void box_quota_hold_configured_store(struct box_quota_hold *hold, const char *tenant);

void box_quota_release(struct box_quota_hold *hold);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxQuotaHold, box_quota_release)
