#include "box-exec/keeper/undo.h"

#include "box-exec/confine/guards.h"
#include "box-exec/keeper/state.h"
#include "common/audit/audit.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/text.h"
#include "common/spec/autorun.h"
#include "common/spec/git-files.h"
#include "common/spec/protect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum {
	CHECK_EVERY_MS = 250,
	LONGEST_NOTICE = 2000,
};

static GHashTable *trusted; /* path to the bits of the kinds that it was found as */
static GHashTable *links;   /* path to target */
static guint64 inodes;      /* changes when the host replaces one of those */
static GString *notice;
static guint timer; /* while anything may be running */

static bool trust(const struct box_autorun *item, void *user G_GNUC_UNUSED)
{
	const char *path = item->route.resolved;
	guint kinds = GPOINTER_TO_UINT(g_hash_table_lookup(trusted, path));

	for (guint i = 0; i < item->route.links->len; i++) {
		char *target = box_read_link(AT_FDCWD, item->route.links->pdata[i]);

		if (target)
			g_hash_table_insert(links, g_strdup(item->route.links->pdata[i]), target);
	}
	if (!item->route.failure)
		g_hash_table_insert(trusted, g_strdup(path), GUINT_TO_POINTER(kinds | 1U << item->kind));
	return true;
}

static guint64 sum_inodes(void)
{
	GHashTableIter each;
	guint64 sum = 0;
	struct stat st;
	void *path;

	g_hash_table_iter_init(&each, trusted);
	while (g_hash_table_iter_next(&each, &path, NULL))
		if (lstat(path, &st) == 0)
			sum += st.st_ino + (S_ISDIR(st.st_mode) ? 0 : st.st_ctim.tv_nsec);
	return sum;
}

static void report(const char *path, const char *outcome)
{
	const struct box_spec *spec = keeper.sandbox.spec;
	g_autofree char *shown = box_printable_line(box_path_beneath(path, spec->workspace) ?: path);

	box_audit(spec, "file",
		  box_audit_outcome(json_pack("{ss so}", "action", "undo", "path", box_json_text(path)), NULL));
	if (!notice)
		notice = g_string_new(NULL);
	if (notice->len < LONGEST_NOTICE && !strstr(notice->str, shown))
		g_string_append_printf(notice, "%s%s decides what runs outside the sandbox, so %s",
				       notice->len ? "; " : "", shown, outcome);
}

/* Nothing is removed, since the owner may have made it meanwhile. A `target` makes a symlink in its place. */
static bool move_aside(const char *path, const char *suffix, const char *target)
{
	g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
	g_autofree char *aside = g_strdup_printf("%.200s%s", name, suffix);
	BOX_AUTO_FD int parent = box_openat2(AT_FDCWD, parent_path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	g_autofree char *held = g_strdup_printf("/proc/self/fd/%d", parent);
	g_auto(BoxRights) rights = { 0 };
	struct stat st;

	if (parent < 0 || fstat(parent, &st) < 0 || !box_act_as_owner(&rights, &st, NULL))
		return false;
	if ((st.st_mode & S_IRWXU) != S_IRWXU)
		chmod(held, (st.st_mode & ALLPERMS) | S_IRWXU);
	return (renameat(parent, name, parent, aside) == 0 || errno == ENOENT) &&
	       (!target || symlinkat(target, parent, name) == 0);
}

static void undo(const char *path, const char *target)
{
	g_autofree char *suffix = g_strdup_printf(".refused-%08x", g_random_int());
	g_autofree char *outcome = NULL;

	if (!move_aside(path, suffix, target))
		outcome = g_strdup_printf("check it before you run git: box could not undo its change (%s)",
					  g_strerror(errno));
	else
		outcome = target ? g_strdup("the symlink was put back")
				 : g_strconcat("it was renamed to end in ", suffix, NULL);
	report(path, outcome);
}

static gboolean lies_beneath(void *path, void *kinds G_GNUC_UNUSED, void *parent)
{
	return box_path_beneath(path, parent) != NULL;
}

/* One that leads out of the sandbox's reach leads to files that cannot be renamed here. */
static bool points_away(const struct box_autorun *item)
{
	g_autofree char *named = box_git_read_pointer(item->route.resolved, "gitdir: ");
	g_auto(BoxRoute) route = box_route_trace(named ?: "/");

	return named && !route.failure && !box_protect_is_exposed(keeper.sandbox.spec, route.resolved);
}

static bool vet(const struct box_autorun *item, void *user G_GNUC_UNUSED)
{
	const struct box_spec *spec = keeper.sandbox.spec;
	char *path = item->route.resolved;

	if (item->kind == BOX_AUTORUN_SETTINGS)
		return true;
	for (guint i = 0; i < item->route.links->len; i++) {
		const char *link = item->route.links->pdata[i];

		if (!g_hash_table_contains(links, link) && box_protect_is_exposed(spec, link)) {
			undo(link, NULL);
			return false;
		}
	}
	if (item->route.failure || GPOINTER_TO_UINT(g_hash_table_lookup(trusted, path)) & 1U << item->kind)
		return true;
	if (item->kind == BOX_AUTORUN_POINTER ? !points_away(item) : box_autorun_is_inert(spec, item))
		return true;
	if (box_protect_is_exposed(spec, path) && !g_hash_table_find(trusted, lies_beneath, path))
		undo(path, NULL);
	return false;
}

static void check(void)
{
	GHashTableIter each;
	void *path, *target;

	g_hash_table_iter_init(&each, links);
	while (g_hash_table_iter_next(&each, &path, &target)) {
		g_autofree char *now = box_read_link(AT_FDCWD, path);

		if (g_strcmp0(now, target) != 0 && box_protect_is_exposed(keeper.sandbox.spec, path))
			undo(path, target);
	}
	box_autorun_survey(keeper.sandbox.spec, vet, NULL);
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
	inodes = sum_inodes();
	if (inodes != before && !guards_refresh(&keeper.sandbox, NULL))
		inodes = before;
}

static gboolean on_timer(void *user G_GNUC_UNUSED)
{
	bool quiet = is_quiet();

	check();
	if (quiet)
		g_clear_handle_id(&timer, g_source_remove);
	else
		hold_replaced();
	return G_SOURCE_CONTINUE;
}

static void forget(void)
{
	g_clear_pointer(&trusted, g_hash_table_unref);
	g_clear_pointer(&links, g_hash_table_unref);
}

/* What a backend cannot hold with a new mount must stay under suspicion. */
void undo_begin(void)
{
	const struct sandbox *sandbox = &keeper.sandbox;

	if (timer || !sandbox->spec->project || !sandbox->abilities->isolates)
		return;
	if (!trusted || mounts_guards() || !sandbox->abilities->live_mounts) {
		forget();
		trusted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
		box_autorun_survey(sandbox->spec, trust, NULL);
		inodes = sum_inodes();
	}
	timer = g_timeout_add(CHECK_EVERY_MS, on_timer, NULL);
}

char *undo_check(void)
{
	if (timer)
		on_timer(NULL);
	return notice ? g_string_free(g_steal_pointer(&notice), FALSE) : NULL;
}

void undo_end(void)
{
	if (timer || (trusted && !keeper.sandbox.abilities->live_mounts))
		check();
	if (notice)
		g_string_free(g_steal_pointer(&notice), TRUE);
	g_clear_handle_id(&timer, g_source_remove);
	forget();
}
