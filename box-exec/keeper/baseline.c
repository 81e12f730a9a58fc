#include "box-exec/keeper/baseline.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/spec/autorun.h"
#include "common/spec/git-files.h"
#include "common/spec/protect.h"
#include "common/workspace/project.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

enum {
	LINK = 'L',
	FIRST_KIND = 'a',
};

struct baseline {
	const struct box_spec *spec;
	/* A key is a letter for a symlink or for a kind, and a path. The value is a target, or steps, or empty. */
	GHashTable *known;
	gint64 since, until; /* the seconds in which commands could change something */
};

struct pass {
	const struct baseline *baseline;
	const struct baseline_check *check;
};

static void note(struct baseline *baseline, int letter, const char *path, char *value)
{
	if (value)
		g_hash_table_insert(baseline->known, g_strdup_printf("%c%s", letter, path), value);
}

static const char *recall(const struct baseline *baseline, int letter, const char *path)
{
	g_autofree char *key = g_strdup_printf("%c%s", letter, path);

	return g_hash_table_lookup(baseline->known, key);
}

static bool trust(const struct box_autorun *item, void *baseline)
{
	const struct box_route *route = &item->route;
	g_auto(GStrv) steps = item->kind == BOX_AUTORUN_STEPS ? box_git_read_lines(route->resolved) : NULL;

	for (guint i = 0; i < route->links->len; i++)
		note(baseline, LINK, route->links->pdata[i], box_read_link(AT_FDCWD, route->links->pdata[i]));
	if (!route->failure && item->kind != BOX_AUTORUN_OTHER_INDEX && item->kind != BOX_AUTORUN_STRATEGY)
		note(baseline, FIRST_KIND + (int)item->kind, route->resolved,
		     steps ? g_strjoinv("\n", steps) : g_strdup(""));
	return true;
}

static struct baseline *new_baseline(const struct box_spec *spec, gint64 since, gint64 until)
{
	struct baseline *baseline = g_new(struct baseline, 1);

	*baseline =
		(struct baseline){ spec, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free), since, until };
	return baseline;
}

struct baseline *baseline_take(const struct box_spec *spec)
{
	/* Some file systems round their times down by as much. */
	struct baseline *baseline = new_baseline(spec, time(NULL) - 2, G_MAXINT64);

	box_autorun_survey(spec, trust, baseline);
	return baseline;
}

void baseline_free(struct baseline *baseline)
{
	g_hash_table_unref(baseline->known);
	g_free(baseline);
}

guint64 baseline_sum_inodes(const struct baseline *baseline)
{
	GHashTableIter each;
	guint64 sum = 0;
	struct stat st;
	char *key;

	g_hash_table_iter_init(&each, baseline->known);
	while (g_hash_table_iter_next(&each, (void **)&key, NULL))
		if (lstat(key + 1, &st) == 0)
			sum += st.st_ino + (S_ISDIR(st.st_mode) ? 0 : st.st_ctim.tv_nsec);
	return sum;
}

/* What takes a file's place: a symlink, a file with this text, or nothing. */
struct replacement {
	const char *target, *text;
};

static bool put(int parent, const char *name, struct replacement with)
{
	if (!with.text)
		return !with.target || symlinkat(with.target, parent, name) == 0;
	BOX_AUTO_FD int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return fd >= 0 && box_write_all(fd, with.text, strlen(with.text));
}

/* Nothing is removed, since the owner may have made it meanwhile. */
static bool move_aside(const char *path, const char *suffix, struct replacement with)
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
	return (renameat(parent, name, parent, aside) == 0 || errno == ENOENT) && put(parent, name, with);
}

/* For what is missing, that of its directory. */
static gint64 change_time(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);
	struct stat st;

	return lstat(path, &st) == 0 || lstat(parent, &st) == 0 ? st.st_ctime : G_MAXINT64;
}

static gboolean lies_beneath(void *key, void *value G_GNUC_UNUSED, void *parent)
{
	return box_path_beneath((char *)key + 1, parent) != NULL;
}

static void undo(const struct pass *pass, const char *path, struct replacement with)
{
	const struct box_spec *spec = pass->baseline->spec;
	g_autofree char *suffix = g_strdup_printf(".refused-%08x", g_random_int());
	g_autofree char *outcome = NULL;

	if (change_time(path) > pass->baseline->until || !box_protect_is_exposed(spec, path))
		return;
	/* A command must not be able to keep its work in place by filling its quota. */
	g_autofree char *parent = g_path_get_dirname(path);
	G_GNUC_UNUSED g_autoptr(BoxProject) room =
		box_project_make_room(spec->private_path, parent, pass->check->is_final);

	if (!move_aside(path, suffix, with))
		outcome = g_strdup_printf("check it before you run git: box could not undo its change (%s)",
					  g_strerror(errno));
	else if (with.target)
		outcome = g_strdup("the symlink was put back");
	else if (with.text)
		outcome =
			g_strconcat("its new exec lines were taken out, and are in a copy that ends in ", suffix, NULL);
	else
		outcome = g_strconcat("it was renamed to end in ", suffix, NULL);
	pass->check->undone(spec, path, outcome);
}

static bool is_exec(const char *step)
{
	step += strspn(step, " \t\r");
	return *step == 'x' || g_str_has_prefix(step, "exec");
}

/* Only the new commands go, so that the rebase can still be finished. */
static void vet_steps(const struct pass *pass, const char *path)
{
	g_auto(GStrv) steps = box_git_read_lines(path);
	g_auto(GStrv) before = g_strsplit(recall(pass->baseline, FIRST_KIND + BOX_AUTORUN_STEPS, path) ?: "", "\n", -1);
	g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) kept = g_string_new(NULL);
	bool refused = !steps;

	for (char **step = before; *step; step++)
		g_hash_table_add(owners, *step);
	for (char **step = steps; step && *step; step++) {
		if (is_exec(*step) && !g_hash_table_contains(owners, *step))
			refused = true;
		else if (**step)
			g_string_append_printf(kept, "%s\n", *step);
	}
	if (refused)
		undo(pass, path, (struct replacement){ .text = steps ? kept->str : NULL });
}

/* One that leads out of the sandbox's reach leads to files that cannot be renamed here. */
static bool points_away(const struct box_spec *spec, const char *path)
{
	g_autofree char *named = box_git_read_pointer(path, "gitdir: ");
	g_auto(BoxRoute) route = box_route_trace(named ?: "/");

	return named && !route.failure && !box_protect_is_exposed(spec, route.resolved);
}

/* What is let be will be trusted by the next command, which could change it under its other name. */
static bool has_second_name(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_nlink > 1;
}

static bool is_harmless(const struct baseline *baseline, const struct box_autorun *item)
{
	const char *path = item->route.resolved;

	if (item->kind == BOX_AUTORUN_OTHER_INDEX && change_time(path) < baseline->since)
		return true;
	if (box_autorun_is_mountable(item) && has_second_name(path))
		return false;
	return item->kind == BOX_AUTORUN_POINTER ? !points_away(baseline->spec, path)
						 : box_autorun_is_inert(baseline->spec, item);
}

static bool vet_links(const struct pass *pass, const GPtrArray *links)
{
	for (guint i = 0; i < links->len; i++) {
		const char *link = links->pdata[i];

		if (!recall(pass->baseline, LINK, link) && box_protect_is_exposed(pass->baseline->spec, link)) {
			undo(pass, link, (struct replacement){ 0 });
			return false;
		}
	}
	return true;
}

static bool vet(const struct box_autorun *item, void *user)
{
	const struct pass *pass = user;
	const struct baseline *baseline = pass->baseline;
	char *path = item->route.resolved;

	if (item->kind == BOX_AUTORUN_SETTINGS)
		return true;
	if (!vet_links(pass, item->route.links))
		return false;
	if (item->kind == BOX_AUTORUN_STEPS) {
		if (pass->check->is_final && !item->route.failure)
			vet_steps(pass, path);
		return true;
	}
	if (recall(baseline, FIRST_KIND + (int)item->kind, path))
		return true;
	if (pass->check->suspect && box_autorun_is_mountable(item))
		pass->check->suspect(path);
	if (item->route.failure || is_harmless(baseline, item))
		return true;
	if (!g_hash_table_find(baseline->known, lies_beneath, path))
		undo(pass, path, (struct replacement){ 0 });
	return false;
}

static void put_link_back(void *key, void *target, void *pass)
{
	const char *path = (char *)key + 1;
	g_autofree char *now = *(char *)key == LINK ? box_read_link(AT_FDCWD, path) : g_strdup(target);

	if (g_strcmp0(now, target) != 0)
		undo(pass, path, (struct replacement){ .target = target });
}

void baseline_restore(const struct baseline *baseline, const struct baseline_check *check)
{
	struct pass pass = { baseline, check };

	/* Until then, nothing that a command has written is remembered. */
	if (check->is_final && time(NULL) > baseline->since + 3)
		box_git_forget_gitlinks();
	g_hash_table_foreach(baseline->known, put_link_back, &pass);
	box_autorun_survey(baseline->spec, vet, &pass);
}

/* Escaped, since neither need be UTF-8. */
static void add_escaped(void *key, void *value, void *object)
{
	g_autofree char *name = g_uri_escape_string(key, "/", TRUE), *text = g_uri_escape_string(value, "/", TRUE);

	json_object_set_new(object, name, json_string(text));
}

json_t *baseline_to_json(const struct baseline *baseline)
{
	json_t *spec = box_spec_to_json(baseline->spec, BOX_SPEC_PRIVATE), *known = json_object();

	json_object_del(spec, "settings"); /* they hold secrets */
	g_hash_table_foreach(baseline->known, add_escaped, known);
	return json_pack("{so so sI}", "spec", spec, "known", known, "since", (json_int_t)baseline->since);
}

void baseline_restore_json(const json_t *json, gint64 until, const struct baseline_check *check)
{
	g_autoptr(BoxSpec) spec = box_spec_from_json(json_object_get(json, "spec"));
	g_autoptr(Baseline) baseline = new_baseline(spec, json_integer_value(json_object_get(json, "since")), until);
	const char *key;
	json_t *value;

	json_object_foreach (json_object_get(json, "known"), key, value) {
		g_autofree char *name = g_uri_unescape_string(key, NULL);

		if (name && *name)
			note(baseline, *name, name + 1, g_uri_unescape_string(json_string_value(value), NULL));
	}
	baseline_restore(baseline, check);
}
