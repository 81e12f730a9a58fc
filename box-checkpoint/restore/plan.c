#include "box-checkpoint/restore/plan.h"

#include "common/base/file.h"
#include "common/base/json.h"

struct planner {
	struct store *store;
	struct plan *plan;
	char *const *paths;
	GHashTable *found; /* those of the paths that a tree has */
	GError *error;
};

/* A directory that is being planned. */
struct level {
	const char *path;
	const struct listing *now, *wanted;
	bool chosen;    /* all of it, and not only some paths beneath it */
	bool only_adds; /* it is, or is in, what remains of a repository */
	bool occupied;  /* something in it stays */
	GPtrArray *steps;
};

static void free_step(void *data)
{
	struct step *step = data;

	g_free(step->path);
	g_clear_pointer(&step->inside, g_ptr_array_unref);
	g_free(step);
}

static void add_step(struct level *level, const char *path, const struct entry *now, const struct entry *wanted,
		     GPtrArray *inside)
{
	struct step step = { g_strdup(path), now, wanted, .inside = inside ? g_ptr_array_ref(inside) : NULL };

	g_ptr_array_add(level->steps, g_memdup2(&step, sizeof(step)));
}

static void keep(struct planner *planner, const char *path, const char *reason)
{
	json_array_append_new(planner->plan->kept, json_pack("{so ss}", "path", box_json_text(path), "reason", reason));
}

static void refuse(struct planner *planner, const char *path, const char *why, const char *reason)
{
	GError *failure = NULL;

	box_fail(&failure, BOX_FAILED, NULL, "cannot restore %s: %s (%s)", path, why, reason);
	g_ptr_array_add(planner->plan->failures, failure);
}

static const struct listing *read_listing(struct planner *planner, const struct hash *hash)
{
	struct listing *listing = planner->error ? NULL : listing_read(planner->store, hash, &planner->error);

	if (listing)
		g_ptr_array_add(planner->plan->listings, listing);
	return listing;
}

/* Whether the path was asked for. *leads_on says whether one beneath it was. */
static bool is_named(struct planner *planner, const char *path, bool *leads_on)
{
	bool named = false;

	for (char *const *asked = planner->paths; *asked; asked++) {
		const char *rest = box_path_beneath(*asked, path);

		if (rest && *rest) {
			*leads_on = true;
		} else if (rest) {
			named = true;
			g_hash_table_add(planner->found, *asked);
		}
	}
	return named;
}

/* git takes a directory for a repository if it has all of these. */
static const char *const git_signs[] = { "HEAD", "objects", "refs" };

static guint count_git_signs(const struct listing *listing)
{
	guint count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(git_signs); i++)
		count += listing_find(listing, git_signs[i]) != NULL;
	return count;
}

static bool is_repository(const char *name, const struct level *level)
{
	return g_str_equal(name, ".git") ||
	       MAX(count_git_signs(level->now), count_git_signs(level->wanted)) == G_N_ELEMENTS(git_signs);
}

/* Until it has its HEAD, a repository counts as deleted. So a restore that was cut off goes on with it. */
static void put_head_last(GPtrArray *steps)
{
	for (guint i = 0; i < steps->len; i++) {
		struct step *step = steps->pdata[i];

		if (step->wanted && g_str_equal(step->wanted->name, "HEAD")) {
			step->needs_the_rest = true;
			g_ptr_array_add(steps, g_ptr_array_steal_index(steps, i));
			return;
		}
	}
}

static void plan_level(struct planner *planner, struct level *level);

/* One of the two, at least, is a directory. */
static void plan_directory(struct planner *planner, struct level *outer, struct level *inner, const struct entry *now,
			   const struct entry *wanted)
{
	g_autoptr(GPtrArray) steps = inner->steps = g_ptr_array_new_with_free_func(free_step);

	inner->now = read_listing(planner, is_directory(now) ? &now->hash : NULL);
	inner->wanted = read_listing(planner, is_directory(wanted) ? &wanted->hash : NULL);
	if (!inner->now || !inner->wanted)
		return;
	bool repository = is_repository((now ?: wanted)->name, inner);

	if (repository && !inner->chosen) {
		box_fail(&planner->error, BOX_BAD_ARGUMENT,
			 "use git, or move the repository away and restore all of it",
			 "%s holds a repository's history, of which no single part is restored", inner->path);
		return;
	}
	/* `rm -rf .git` in a sandbox leaves the protected config and hooks, and that repository has gone all the same.
	 */
	if (repository && is_directory(now))
		inner->only_adds = true;
	if (repository && is_directory(now) && count_git_signs(inner->now) >= count_git_signs(inner->wanted)) {
		keep(planner, inner->path, "repository");
		inner->occupied = true;
	} else {
		plan_level(planner, inner);
	}
	if (repository)
		put_head_last(steps);
	bool stays =
		is_directory(now) && (inner->only_adds || !inner->chosen || (inner->occupied && !is_directory(wanted)));

	outer->occupied |= stays;
	if (stays && inner->chosen && wanted && !is_directory(wanted))
		refuse(planner, inner->path, "a directory is in its place", "with something in it that must stay");
	else if (steps->len > 0 || (!stays && inner->chosen && !(now && wanted && entry_alike(now, wanted))))
		add_step(outer, inner->path, now, stays ? now : wanted, steps);
}

static bool is_unrecorded(const struct entry *entry)
{
	return entry && entry_skip_reason(entry);
}

/* One side is not recorded, so the name is left alone. What the user has excluded goes without saying. */
static void leave_unrecorded(struct planner *planner, const char *path, const struct entry *now,
			     const struct entry *wanted, bool asked_for)
{
	const struct entry *unrecorded = is_unrecorded(wanted) ? wanted : now;
	const char *reason = entry_skip_reason(unrecorded);

	if (unrecorded == now && (wanted || asked_for))
		refuse(planner, path, "what is there now could not be saved", reason);
	else if (asked_for)
		refuse(planner, path, "the checkpoint does not hold it", reason);
	else if (unrecorded->kind != ENTRY_EXCLUDED)
		keep(planner, path, reason);
}

static bool is_draft(const char *name)
{
	return g_str_has_prefix(name, DRAFT_PREFIX) && g_uuid_string_is_valid(name + strlen(DRAFT_PREFIX));
}

static void plan_name(struct planner *planner, struct level *level, const struct entry *now, const struct entry *wanted)
{
	const char *name = (now ?: wanted)->name;
	g_autofree char *path = g_build_filename(level->path, name, NULL);
	bool leads_on = false, named = is_named(planner, path, &leads_on), chosen = named || level->chosen;
	struct level inner = { path, .chosen = chosen, .only_adds = level->only_adds };

	if (is_draft(name) && !is_directory(now)) {
		if (now && !is_unrecorded(now))
			add_step(level, path, now, NULL, NULL);
	} else if (!chosen && !leads_on) {
		level->occupied = true;
	} else if (is_unrecorded(now) || is_unrecorded(wanted)) {
		level->occupied = true;
		leave_unrecorded(planner, path, now, wanted, named || leads_on);
	} else if (now && wanted && entry_alike(now, wanted) &&
		   (!is_directory(now) || (!leads_on && hash_equal(&now->hash, &wanted->hash)))) {
		return;
	} else if (now && !is_directory(now) && (level->only_adds || g_str_equal(name, ".git"))) {
		level->occupied = true;
		if (!level->only_adds)
			keep(planner, path, "repository");
	} else if (is_directory(now) || is_directory(wanted)) {
		plan_directory(planner, level, &inner, now, wanted);
	} else if (chosen) {
		add_step(level, path, now, wanted, NULL);
	}
}

static void plan_level(struct planner *planner, struct level *level)
{
	for (guint i = 0; !planner->error && i < level->now->entries->len; i++)
		if (!listing_find(level->wanted, listing_at(level->now, i)->name))
			plan_name(planner, level, listing_at(level->now, i), NULL);
	/* Deleting first makes room, and frees a name where letter case does not count. */
	for (guint i = 0; !planner->error && i < level->wanted->entries->len; i++) {
		const struct entry *wanted = listing_at(level->wanted, i);

		plan_name(planner, level, listing_find(level->now, wanted->name), wanted);
	}
}

struct plan *plan_restore(struct store *store, const struct hash *now, const struct hash *wanted, char *const *paths,
			  GError **error)
{
	g_autoptr(Plan) plan = g_new0(struct plan, 1);
	g_autoptr(GHashTable) found = g_hash_table_new(g_str_hash, g_str_equal);
	struct planner planner = { store, plan, paths, found, NULL };

	plan->steps = g_ptr_array_new_with_free_func(free_step);
	plan->kept = json_array();
	plan->failures = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
	plan->listings = g_ptr_array_new_with_free_func((GDestroyNotify)listing_free);
	struct level top = { "", read_listing(&planner, now), read_listing(&planner, wanted), .steps = plan->steps };

	top.chosen = !*paths || g_strv_contains((const char *const *)paths, "");
	if (top.now && top.wanted)
		plan_level(&planner, &top);
	for (; !planner.error && *paths; paths++)
		if (**paths && !g_hash_table_contains(found, *paths))
			box_fail(&planner.error, BOX_NOT_FOUND, "`box checkpoint diff` lists what has changed",
				 "%s is neither in the checkpoint nor in the workspace", *paths);
	if (!planner.error)
		return g_steal_pointer(&plan);
	g_propagate_error(error, planner.error);
	return NULL;
}

void plan_free(struct plan *plan)
{
	g_ptr_array_unref(plan->steps);
	json_decref(plan->kept);
	g_ptr_array_unref(plan->failures);
	g_ptr_array_unref(plan->listings);
	g_free(plan);
}
