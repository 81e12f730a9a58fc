/*
 * Entering or leaving a project changes a file's ctime, by which the check for a killed keeper tells a command's work
 * from the owner's. So that check always comes first.
 */
#include "box-exec/keeper/quota.h"

#include "box-exec/keeper/state.h"
#include "box-exec/keeper/undo.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/workspace/quota-hold.h"
#include "common/workspace/usage.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	INIT_PATIENCE_MS = 10000
};

static pid_t heir;
static struct box_project *store;
static GError *store_gap; /* why it has no quota */

/* The kernel would keep a killed keeper's cap on the user's files for ever, so a process waits to lift it. */
static void start_heir(void)
{
	BOX_AUTO_FD int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	BOX_AUTO_FD int init = (int)syscall(SYS_pidfd_open, keeper.sandbox.init, 0);
	/* It may be moved meanwhile. */
	BOX_AUTO_FD int workspace = open(keeper.sandbox.spec->workspace ?: "/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (self < 0 || (heir = fork()) != 0)
		return;
	setsid();
	(void)!fchdir(workspace);
	dup2(self, STDIN_FILENO);
	dup2(init < 0 ? STDIN_FILENO : init, STDOUT_FILENO);
	dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
	syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, -1));
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ STDOUT_FILENO, POLLIN, 0 }, 1, INIT_PATIENCE_MS));
	undo_after_killed(true);
	box_project_sweep_at(keeper.sandbox.spec->private_path, ".");
	box_projects_sweep(keeper.sandbox.spec->private_path);
	_exit(0);
}

/* Commands can write to an activated skill, and LangBot writes there itself, perhaps before box ever has. */
static char *make_store(const struct box_spec *spec)
{
	char *path =
		box_quota_store_path(box_json_string(spec->settings, "local.skills_root"), spec->tenant, &store_gap);
	g_auto(BoxRights) rights = { 0 };

	if (path && box_act_as_nearest_owner(&rights, path, NULL))
		g_mkdir_with_parents(path, 0777);
	return path;
}

static bool needs_heir(const char *tree)
{
	return tree && !box_project_is_in_data(keeper.sandbox.spec->private_path, tree) &&
	       box_project_supported(tree, NULL);
}

static bool any_needs_heir(const struct box_spec *spec)
{
	g_auto(GStrv) trees = box_capped_trees(spec, NULL);

	for (char **tree = trees; *tree; tree++)
		if (needs_heir(*tree))
			return true;
	return false;
}

void quota_start(void)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	if (!spec->disk_mb || geteuid() != 0 || !disk_quota_is_possible(&keeper.sandbox))
		return;
	undo_after_killed(true);
	g_autofree char *store_path = make_store(spec);

	/* First, since the walk of a large tree is just when an impatient user kills the keeper. */
	if (any_needs_heir(spec) || needs_heir(store_path))
		start_heir();
	keeper.quota = disk_quota_new(&keeper.sandbox);
	if (store_path)
		store = box_project_hold(spec->private_path, store_path, spec->disk_mb, spec->disk_entries, &store_gap);
}

static void warn(json_t *description, json_t *problem, const char *fix)
{
	json_array_append_new(json_object_get(description, "warnings"),
			      json_pack("{so ss?}", "problem", problem, "fix", fix));
}

void quota_describe(json_t *description)
{
	const struct sandbox *sandbox = &keeper.sandbox;

	if (keeper.quota)
		disk_quota_describe(keeper.quota, description);
	if (store_gap)
		warn(description, json_sprintf(BOX_STORE_GAP "%s", store_gap->message), box_error_hint(store_gap));
	if (sandbox->spec->disk_mb && !sandbox->spec->read_only_root && sandbox->abilities->uses_image &&
	    sandbox->abilities->live_mounts)
		warn(description, json_string("the disk cap does not count what is written to the container's root"),
		     "use a profile with a read-only root, or the native or nsjail backend");
}

void quota_stop(void)
{
	if (!keeper.quota)
		return;
	undo_after_killed(true);
	g_clear_pointer(&keeper.quota, disk_quota_free);
	g_clear_pointer(&store, box_project_release);
	g_clear_error(&store_gap);
	if (heir > 0 && kill(heir, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(heir, NULL, 0));
	box_projects_sweep_a_few(keeper.sandbox.spec->private_path);
}
