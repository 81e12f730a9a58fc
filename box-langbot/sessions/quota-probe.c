#include "box-langbot/sessions/quota-probe.h"

#include "box-langbot/sessions/worker.h"
#include "common/base/file.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/spec/mount.h"
#include "common/workspace/project.h"

struct quota_probe {
	void (*finished)(struct quota_findings findings); /* only the main loop touches this */
	char *private_path, *workspaces, *skills;
	bool has_cap;
	struct quota_findings findings;
};

static bool make_directory(const char *resolved, GError **error)
{
	BOX_AUTO_FD int made = box_make_like_parent(resolved);

	return made >= 0 || box_fail_errno(error, "cannot create %s", resolved);
}

static bool try_place(const struct quota_probe *probe, const char *path, GError **error)
{
	g_autofree char *directory = box_resolve_existing(path);

	if (!probe->has_cap)
		return box_fail(error, BOX_BAD_CONFIG, "set box.admission.workspace_quota_mb",
				"tenants have no storage quota");
	return make_directory(directory, error) && box_project_probe(probe->private_path, directory, error);
}

/* Without it, the trial's sandbox would take the whole of skills_root for its store, and hold that to its tiny cap. */
static bool make_room_for_tenants(const char *skills, GError **error)
{
	g_autofree char *path = g_build_filename(skills, "tenants", NULL), *tenants = box_resolve_existing(path);

	return make_directory(tenants, error);
}

static void try_places(void *state)
{
	struct quota_probe *probe = state;

	try_place(probe, probe->workspaces, &probe->findings.workspaces);
	if (try_place(probe, probe->skills, &probe->findings.skills))
		make_room_for_tenants(probe->skills, &probe->findings.skills);
	try_place(probe, probe->private_path, &probe->findings.scratch);
}

static void on_tried(void *state)
{
	g_autofree struct quota_probe *probe = state;

	if (probe->finished)
		probe->finished(probe->findings);
	else
		quota_findings_clear(&probe->findings);
	g_free(probe->private_path);
	g_free(probe->workspaces);
	g_free(probe->skills);
}

struct quota_probe *quota_probe_start(void (*finished)(struct quota_findings findings))
{
	struct quota_probe *probe = g_new(struct quota_probe, 1);

	*probe = (struct quota_probe){
		.finished = finished,
		.private_path = box_private_path(),
		.workspaces = box_workspace_path(NULL),
		.skills = box_skills_path(NULL),
		.has_cap = box_config_int("admission.workspace_quota_mb") > 0,
	};
	worker_run(WORKER_PROBES, try_places, on_tried, probe);
	return probe;
}

void quota_probe_cancel(struct quota_probe *probe)
{
	probe->finished = NULL;
}

void quota_findings_clear(struct quota_findings *findings)
{
	g_clear_error(&findings->workspaces);
	g_clear_error(&findings->skills);
	g_clear_error(&findings->scratch);
}
