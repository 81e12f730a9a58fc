#include "box-checkpoint/compare/compare.h"

#include "common/base/file.h"
#include "common/base/json.h"

static const struct hash *listing_of(const struct entry *entry)
{
	return is_directory(entry) ? &entry->hash : NULL;
}

static bool is_unchanged(const struct entry *a, const struct entry *b)
{
	return a && b && entry_alike(a, b) && same_time(a->mtime, b->mtime) &&
	       (!listing_of(a) || hash_equal(&a->hash, &b->hash));
}

static bool is_wanted(char *const *paths, struct difference *difference)
{
	bool leads_on = false;

	for (char *const *path = paths; path && *path; path++) {
		if (!**path || box_path_beneath(difference->path, *path))
			return true;
		leads_on |= box_path_beneath(*path, difference->path) != NULL;
	}
	difference->on_the_way = leads_on;
	return leads_on || !paths || !*paths;
}

static bool compare_listings(const struct comparison *comparison, GString *path, const struct hash *before,
			     const struct hash *after, GError **error);

static bool compare_entries(const struct comparison *comparison, GString *path, const struct entry *before,
			    const struct entry *after, GError **error)
{
	struct difference difference = { .name = (before ?: after)->name, .before = before, .after = after };

	difference.path = g_string_append(g_string_append(path, path->len ? "/" : ""), difference.name)->str;
	if (!is_wanted(comparison->paths, &difference))
		return true;
	enum compare_step step = comparison->visit(comparison->user, &difference, error);

	if (step != COMPARE_ENTER || (!listing_of(before) && !listing_of(after)))
		return step != COMPARE_FAILED;
	if (!compare_listings(comparison, path, listing_of(before), listing_of(after), error))
		return false;
	difference.path = path->str;
	return !comparison->leave || comparison->leave(comparison->user, &difference, error);
}

static bool compare_listings(const struct comparison *comparison, GString *path, const struct hash *before,
			     const struct hash *after, GError **error)
{
	if (before && after && hash_equal(before, after))
		return true;
	g_autoptr(Listing) left = listing_read(comparison->store, before, error);
	g_autoptr(Listing) right = left ? listing_read(comparison->store, after, error) : NULL;
	size_t length = path->len;

	if (!right)
		return false;
	for (guint i = 0, j = 0; i < left->entries->len || j < right->entries->len;) {
		int order = i == left->entries->len    ? 1
			    : j == right->entries->len ? -1
						       : strcmp(listing_at(left, i)->name, listing_at(right, j)->name);
		const struct entry *a = order <= 0 ? listing_at(left, i++) : NULL;
		const struct entry *b = order >= 0 ? listing_at(right, j++) : NULL;

		if (!is_unchanged(a, b) && !compare_entries(comparison, path, a, b, error))
			return false;
		g_string_truncate(path, length);
	}
	return true;
}

/* What lies beneath an entry that is not recorded may be there, and so counts. */
static bool look_for(struct store *store, const struct hash *root, const char *path, bool *found, GError **error)
{
	g_auto(GStrv) names = g_strsplit(path, "/", 0);
	g_autoptr(Listing) listing = NULL;

	for (char **name = names; *name; name++) {
		struct listing *next = listing_read(store, root, error);

		g_clear_pointer(&listing, listing_free);
		if (!(listing = next))
			return false;
		const struct entry *entry = listing_find(listing, *name);

		if (!entry)
			return true;
		if (entry_skip_reason(entry))
			break;
		root = listing_of(entry);
	}
	*found = true;
	return true;
}

bool compare_trees(const struct comparison *comparison, const struct hash *before, const struct hash *after,
		   GError **error)
{
	g_autoptr(GString) path = g_string_new(NULL);

	for (char *const *wanted = comparison->paths; wanted && *wanted; wanted++) {
		bool found = false;

		if (!look_for(comparison->store, before, *wanted, &found, error) ||
		    (!found && !look_for(comparison->store, after, *wanted, &found, error)))
			return false;
		if (!found)
			return box_fail(error, BOX_NOT_FOUND, "a path starts at the workspace, and is not a pattern",
					"%s is in neither of the states that are compared", *wanted);
	}
	return compare_listings(comparison, path, before, after, error);
}

char **compare_paths(const struct store *store, char *const *typed, GError **error)
{
	g_auto(GStrv) paths = g_new0(char *, (typed ? g_strv_length((char **)typed) : 0) + 1);

	for (size_t i = 0; typed && typed[i]; i++) {
		g_autofree char *whole = g_canonicalize_filename(typed[i], store->workspace_path);
		const char *path = box_path_beneath(whole, store->workspace_path);

		if (!path && g_path_is_absolute(typed[i]))
			path = box_path_beneath(whole, "/workspace");
		if (!*typed[i] || !path) {
			box_fail(error, *typed[i] ? BOX_OUTSIDE_WORKSPACE : BOX_USAGE, "\".\" is the whole workspace",
				 "\"%s\" is not a path in the workspace", typed[i]);
			return NULL;
		}
		paths[i] = g_strdup(path);
	}
	return g_steal_pointer(&paths);
}

const char *difference_change(const struct difference *difference)
{
	const struct entry *before = difference->before, *after = difference->after;

	if (difference->on_the_way || (before && entry_skip_reason(before)) || (after && entry_skip_reason(after)))
		return NULL;
	if (before && after)
		return entry_alike(before, after) ? NULL : "modified";
	const struct hash *listing = listing_of(before ?: after);
	struct hash empty = hash_of_bytes("E", 1);

	if (listing && !hash_equal(listing, &empty))
		return NULL;
	return after ? "added" : "deleted";
}

json_t *change_to_json(const char *path, const char *change)
{
	g_autofree char *exact =
		g_utf8_validate(path, -1, NULL) ? NULL : g_base64_encode((const guchar *)path, strlen(path));

	return json_pack("{so ss ss*}", "path", box_json_text(path), "change", change, "path_base64", exact);
}
