#include "box-exec/keeper/undo.h"

#include "box-exec/confine/guards.h"
#include "box-exec/keeper/saved-baseline.h"
#include "box-exec/keeper/state.h"
#include "box-exec/keeper/tripwire.h"
#include "common/audit/audit.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <fcntl.h>

enum {
	/* A command that is over by then pays for no tripwire and no saved baseline. */
	FIRST_CHECK_MS = 20,
	CHECK_EVERY_MS = 250,
	MOST_NOTICED_PATHS = 20,
};

static struct baseline *baseline;
static guint64 inodes;
static json_t *outcomes; /* for each path that is still to be told of, the latest */
static guint timer;      /* while anything may be running */

static void report(const struct box_spec *spec, const char *path, const char *outcome)
{
	g_autofree char *shown = box_printable_line(box_path_beneath(path, spec->workspace) ?: path);

	box_audit(spec, "file",
		  box_audit_outcome(json_pack("{ss so}", "action", "undo", "path", box_json_text(path)), NULL));
	/* A killed keeper may have had another project. */
	if (g_strcmp0(spec->workspace, keeper.sandbox.spec->workspace) != 0)
		return;
	if (!outcomes)
		outcomes = json_object();
	if (json_object_size(outcomes) < MOST_NOTICED_PATHS || json_object_get(outcomes, shown))
		json_object_set_new_nocheck(outcomes, shown, json_string_nocheck(outcome));
}

static char *take_notice(void)
{
	json_auto_t *taken = g_steal_pointer(&outcomes);
	const char *path;
	json_t *outcome;

	if (!taken)
		return NULL;
	GString *notice = g_string_new(NULL);

	json_object_foreach (taken, path, outcome)
		g_string_append_printf(notice, "%s%s decides what runs outside the sandbox, so %s",
				       notice->len ? "; " : "", path, json_string_value(outcome));
	return g_string_free(notice, FALSE);
}

static const struct baseline_check last_check = { .is_final = true, .undone = report };

static gboolean is_awaited(void *channel G_GNUC_UNUSED, void *value, void *user G_GNUC_UNUSED)
{
	const struct command *command = value;

	return !command->ended && !command->process;
}

static gboolean is_running(void *channel G_GNUC_UNUSED, void *command, void *user G_GNUC_UNUSED)
{
	return !((const struct command *)command)->ended;
}

/* Every process descends from box-init. Copies of files come back only during a command, and at the end. */
static bool is_quiet(void)
{
	pid_t init = keeper.sandbox.init;

	if (g_hash_table_find(keeper.commands, is_running, NULL))
		return false;
	if (!keeper.sandbox.abilities->live_mounts)
		return true;
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/children", init, init);
	g_autoptr(GString) children = box_read_at(AT_FDCWD, path, 1);

	return children && children->len == 0;
}

/* A provider's mounts are fixed when its sandbox starts. */
static bool mounts_guards(void)
{
	return !keeper.sandbox.backend->await;
}

/* git saves its config by a rename, so the owner's `git push -u` takes the mount off it. */
static void hold_replaced(void)
{
	guint64 before = inodes;

	if (!mounts_guards())
		return;
	inodes = baseline_sum_inodes(baseline);
	if (inodes != before && !guards_refresh(&keeper.sandbox, NULL))
		inodes = before;
}

static void stop_watching(void)
{
	g_clear_handle_id(&timer, g_source_remove);
	tripwire_clear();
	saved_baseline_drop();
}

static void look(struct baseline_check check)
{
	bool quiet = is_quiet();

	baseline_restore(baseline, quiet ? &last_check : &check);
	if (quiet)
		stop_watching();
	else
		hold_replaced();
}

static void look_meanwhile(void);

/* Directories such as the owner's home are busy, and out of a command's reach. */
static void suspect(const char *path)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	if (box_path_beneath(path, spec->workspace) ||
	    box_path_beneath(path, box_json_string(spec->git, "directory") ?: spec->workspace))
		tripwire_add(path, look_meanwhile);
}

static void look_meanwhile(void)
{
	look((struct baseline_check){ .suspect = suspect, .undone = report });
}

static gboolean on_timer(void *user G_GNUC_UNUSED)
{
	timer = g_timeout_add(CHECK_EVERY_MS, on_timer, NULL);
	look_meanwhile();
	if (timer)
		saved_baseline_keep(&keeper.sandbox, baseline);
	return G_SOURCE_REMOVE;
}

/* What a backend cannot hold with a new mount must stay under suspicion. */
void undo_begin(void)
{
	const struct sandbox *sandbox = &keeper.sandbox;

	if (timer || !sandbox->spec->project || !sandbox->abilities->isolates)
		return;
	if (!baseline || mounts_guards() || !sandbox->abilities->live_mounts) {
		g_clear_pointer(&baseline, baseline_free);
		baseline = baseline_take(sandbox->spec);
		inodes = baseline_sum_inodes(baseline);
	}
	timer = g_timeout_add(FIRST_CHECK_MS, on_timer, NULL);
}

char *undo_check(void)
{
	/* Another command may be in the middle of `git rebase --exec`. */
	bool alone = !g_hash_table_find(keeper.commands, is_awaited, NULL);

	if (timer)
		look((struct baseline_check){ .is_final = alone, .undone = report });
	return take_notice();
}

void undo_end(void)
{
	if (timer || (baseline && !keeper.sandbox.abilities->live_mounts))
		baseline_restore(baseline, &last_check);
	json_decref(g_steal_pointer(&outcomes));
	stop_watching();
	g_clear_pointer(&baseline, baseline_free);
}

void undo_after_killed(bool everywhere)
{
	if (everywhere || keeper.sandbox.spec->project)
		saved_baselines_restore(keeper.sandbox.spec, everywhere, &last_check);
}
