#include "common/skills/store.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/layout.h"
#include "common/skills/langbot-store.h"
#include "common/skills/registration.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
	MAX_DEPTH = 16,
	MAX_ENTRIES = 1000000,
	MAX_SUGGESTIONS = 20,
	MAX_THREADS = 4,
	ENTRIES_PER_THREAD = 100,
};

struct walk {
	GPtrArray *skills;
	json_t *problems;
	bool in_store, hides_tenants, catalogue_only;
	guint spare_threads;
	/* When one name is wanted only its best package so far is kept, and what is older than that is not read. */
	const char *wanted;
	guint entries;
};

static GPtrArray *new_skill_array(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)box_skill_free);
}

static G_GNUC_PRINTF(3, 4) void add_problem(json_t *problems, const char *path, const char *format, ...)
{
	va_list arguments;

	if (!problems)
		return;
	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	json_array_append_new(problems,
			      json_pack("{so so}", "path", box_json_text(path), "error", box_json_text(text)));
}

static int compare_by_path(const void *left, const void *right)
{
	const struct box_skill *a = *(struct box_skill *const *)left, *b = *(struct box_skill *const *)right;
	int order = strcmp(a->name, b->name);

	return order ? order : strcmp(a->path, b->path);
}

/* Between two packages of one name. A model must not get to replace a skill by giving its own that name. */
static bool beats(const struct box_skill *a, const struct box_skill *b)
{
	bool renamed = box_skill_is_renamed(a);

	if (renamed != box_skill_is_renamed(b))
		return !renamed;
	return a->updated_at != b->updated_at ? a->updated_at > b->updated_at : strcmp(a->path, b->path) < 0;
}

static bool is_older(int directory, const char *entry_file, const struct box_skill *skill)
{
	struct stat st;

	return fstatat(directory, entry_file, &st, 0) == 0 &&
	       MAX(st.st_mtim.tv_sec, 0) < skill->updated_at / G_USEC_PER_SEC;
}

static void keep(struct walk *walk, struct box_skill *skill)
{
	if (walk->catalogue_only) {
		g_clear_pointer(&skill->instructions, g_free);
		json_decref(g_steal_pointer(&skill->front_matter));
	}
	g_ptr_array_add(walk->skills, skill);
}

static void visit_package(struct walk *walk, int directory, const char *path, const char *entry_file)
{
	const struct box_skill *best = walk->wanted && walk->skills->len ? walk->skills->pdata[0] : NULL;

	if (best && is_older(directory, entry_file, best) && !box_skill_is_renamed(best))
		return;
	g_autoptr(GError) error = NULL;
	g_autoptr(BoxSkill) skill = box_skill_load_entry(directory, path, entry_file, &error);

	if (!skill) {
		g_autofree char *file = g_build_filename(path, entry_file, NULL);

		add_problem(walk->problems, file, "%s", error->message);
	} else if (!walk->wanted) {
		keep(walk, g_steal_pointer(&skill));
	} else if (g_str_equal(skill->name, walk->wanted) && (!best || beats(skill, best))) {
		g_ptr_array_set_size(walk->skills, 0);
		g_ptr_array_add(walk->skills, g_steal_pointer(&skill));
	}
}

bool box_store_passes_over(const char *name, bool hides_tenants)
{
	static const char *const foreign[] = { BOX_STORE_PRIVATE, BOX_LANGBOT_STORE, "node_modules", NULL };

	return g_strv_contains(foreign, name) || box_skill_is_litter(name) ||
	       (hides_tenants && g_str_equal(name, "tenants"));
}

/* A collection's links lead to skills that are found anyway; in a store, someone expects the link to work. */
static void note_unopened(struct walk *walk, int parent, const char *name, const char *path)
{
	struct stat st;

	if (errno != ENOTDIR && errno != ELOOP && errno != ENOENT)
		add_problem(walk->problems, path, "cannot open %s: %s", path, g_strerror(errno));
	else if (walk->in_store && fstatat(parent, name, &st, 0) == 0 && S_ISDIR(st.st_mode))
		add_problem(walk->problems, path, "%s is a symlink, which is not followed; install what it leads to",
			    path);
}

static void visit(struct walk *walk, int directory, const char *path, guint depth);

static void visit_child(struct walk *walk, int parent, const char *parent_path, const char *name, guint depth)
{
	g_autofree char *path = g_build_filename(parent_path, name, NULL);

	if (box_store_passes_over(name, walk->hides_tenants && depth == 0))
		return;
	BOX_AUTO_FD int child = box_open_directory(parent, name);

	if (child < 0)
		note_unopened(walk, parent, name, path);
	else if (depth == MAX_DEPTH)
		add_problem(walk->problems, path, "%s is more than %d levels deep, and is not searched", path,
			    MAX_DEPTH);
	else
		visit(walk, child, path, depth + 1);
}

/* A run of one directory's entries. Threads share them out, which common/base/walk has no way to do. */
struct share {
	struct walk *walk;
	int directory;
	const char *path;
	char **names;
	guint count, depth;
};

static void *visit_share(void *data);

/* Gives the second half to another thread, with a walk of its own whose finds then follow the first half's. */
static bool visit_halves(const struct share *whole)
{
	struct walk *walk = whole->walk, other = *walk;
	struct share first = *whole, second = *whole;
	guint spare_threads = walk->spare_threads, entries = walk->entries;
	g_autoptr(GPtrArray) skills = new_skill_array();
	json_auto_t *problems = json_array();

	other.skills = skills;
	other.problems = problems;
	other.spare_threads = (spare_threads - 1) / 2;
	first.count /= 2;
	second.walk = &other;
	second.names += first.count;
	second.count -= first.count;
	GThread *thread = g_thread_try_new("store", visit_share, &second, NULL);

	if (!thread)
		return false;
	walk->spare_threads -= 1 + (spare_threads - 1) / 2;
	visit_share(&first);
	g_thread_join(thread);
	walk->spare_threads = spare_threads;
	walk->entries += other.entries - entries;
	g_ptr_array_extend_and_steal(walk->skills, g_steal_pointer(&skills));
	if (walk->problems)
		json_array_extend(walk->problems, problems);
	return true;
}

static void *visit_share(void *data)
{
	const struct share *share = data;
	struct walk *walk = share->walk;

	if (walk->spare_threads > 0 && share->count >= 2 * ENTRIES_PER_THREAD && visit_halves(share))
		return NULL;
	for (guint i = 0; i < share->count && ++walk->entries <= MAX_ENTRIES; i++)
		visit_child(walk, share->directory, share->path, share->names[i], share->depth);
	return NULL;
}

static void visit(struct walk *walk, int directory, const char *path, guint depth)
{
	g_autofree char *entry_file = box_skill_find_entry(directory);

	/* A stray SKILL.md at the top of a store would otherwise hide every skill, and expose every tenant. */
	if (entry_file && walk->in_store && depth == 0) {
		g_autofree char *file = g_build_filename(path, entry_file, NULL);

		add_problem(walk->problems, file, "%s needs a directory of its own", file);
	} else if (entry_file) {
		visit_package(walk, directory, path, entry_file);
		return;
	}
	g_autoptr(GPtrArray) names = box_list_directory(directory);

	if (!names) {
		add_problem(walk->problems, path, "cannot list %s: %s", path, g_strerror(errno));
		return;
	}
	g_ptr_array_sort(names, box_compare_strings);
	visit_share(&(struct share){ walk, directory, path, (char **)names->pdata, names->len, depth });
}

/* LangBot leaves the plain directories that it has copied, so one with a name in its registry is an old copy. */
static void drop_old_copies(GPtrArray *skills, const GPtrArray *sorted_names, bool taken_over)
{
	for (guint i = skills->len; i-- > 0;) {
		struct box_skill *skill = skills->pdata[i];

		if (sorted_names->len &&
		    bsearch(&skill->name, sorted_names->pdata, sorted_names->len, sizeof(char *), box_compare_strings))
			g_ptr_array_remove_index_fast(skills, i);
		else if (taken_over)
			json_array_append_new(
				skill->warnings,
				json_string("LangBot does not have this skill; upload it there, or remove it"));
	}
}

/* Only at the top of a store: anywhere else it would be a package's own files, which a sandbox may have written. */
static void visit_langbot_store(struct walk *walk, int store, const char *root)
{
	g_autoptr(GPtrArray) names = box_langbot_store_names(store);

	if (!names)
		names = g_ptr_array_new();
	g_ptr_array_sort(names, box_compare_strings);
	drop_old_copies(walk->skills, names, box_langbot_store_has_taken_over(store));
	for (guint i = 0; i < names->len; i++) {
		if (walk->wanted && !g_str_equal(walk->wanted, names->pdata[i]))
			continue;
		g_autoptr(GError) error = NULL;
		struct box_skill *skill = box_langbot_store_load(store, root, names->pdata[i], &error);
		g_autofree char *path = g_build_filename(root, BOX_LANGBOT_STORE, NULL);

		if (skill)
			keep(walk, skill);
		else
			add_problem(walk->problems, path, "%s", error->message);
	}
}

static GPtrArray *search(struct walk *walk, const char *root, GError **error)
{
	g_autoptr(GPtrArray) skills = new_skill_array();
	BOX_AUTO_FD int directory = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0 && errno == ENOENT && walk->in_store)
		return g_steal_pointer(&skills);
	if (directory < 0) {
		box_fail_errno(error, "cannot look for skills in %s", root);
		return NULL;
	}
	walk->skills = skills;
	if (walk->wanted)
		visit_child(walk, directory, root, walk->wanted, 0);
	else
		walk->spare_threads = MIN(g_get_num_processors(), MAX_THREADS) - 1;
	visit(walk, directory, root, 0);
	if (walk->entries > MAX_ENTRIES) {
		box_fail(error, BOX_TOO_LARGE, "name a directory nearer to the skills",
			 "%s holds more than %d entries outside its skills", root, MAX_ENTRIES);
		return NULL;
	}
	if (walk->in_store)
		visit_langbot_store(walk, directory, root);
	g_ptr_array_sort(skills, compare_by_path);
	return g_steal_pointer(&skills);
}

GPtrArray *box_skills_discover(const char *root, json_t *problems, GError **error)
{
	struct walk walk = { .problems = problems };

	return search(&walk, root, error);
}

static GPtrArray *search_store(const char *tenant, struct walk walk, GError **error)
{
	g_autofree char *root = box_skills_path(tenant);

	walk.in_store = true;
	walk.hides_tenants = !tenant;
	return search(&walk, root, error);
}

static GPtrArray *list_store(const char *tenant, bool catalogue_only, json_t *problems, GError **error)
{
	struct walk walk = { .problems = problems, .catalogue_only = catalogue_only };
	g_autoptr(GPtrArray) found = search_store(tenant, walk, error);

	if (!found)
		return NULL;
	struct box_skill **all = (struct box_skill **)found->pdata;
	GPtrArray *skills = new_skill_array();

	for (guint first = 0, end = 0; first < found->len; first = end) {
		guint best = first;

		for (end = first + 1; end < found->len && g_str_equal(all[end]->name, all[first]->name); end++)
			best = beats(all[end], all[best]) ? end : best;
		for (guint i = first; i < end; i++)
			if (i != best)
				add_problem(problems, all[i]->path, "%s is hidden by %s, which is also named %s",
					    all[i]->path, all[best]->path, all[i]->name);
		g_ptr_array_add(skills, g_steal_pointer(&all[best]));
	}
	return skills;
}

GPtrArray *box_store_list(const char *tenant, json_t *problems, GError **error)
{
	return list_store(tenant, false, problems, error);
}

static bool is_bound(char *const *bound, const char *name)
{
	return !bound || g_strv_contains((const char *const *)bound, name);
}

/* Whether the two share their first letters, or one holds the other. */
static bool resembles(const char *name, const char *word)
{
	return g_ascii_strncasecmp(name, word, 3) == 0 || strcasestr(name, word) || strcasestr(word, name);
}

static char *suggest_names(const GPtrArray *skills, const char *word, char *const *bound)
{
	g_autoptr(GPtrArray) visible = g_ptr_array_new();
	g_autoptr(GPtrArray) likely = g_ptr_array_new();

	for (guint i = 0; i < skills->len; i++) {
		char *name = ((struct box_skill *)skills->pdata[i])->name;

		if (is_bound(bound, name))
			g_ptr_array_add(visible, name);
		if (is_bound(bound, name) && resembles(name, word))
			g_ptr_array_add(likely, name);
	}
	if (visible->len == 0)
		return g_strdup("there are no skills");
	const GPtrArray *shown = visible->len > MAX_SUGGESTIONS && likely->len > 0 ? likely : visible;
	GString *text = g_string_new(shown == likely ? "similar names are " : "the skills are ");

	for (guint i = 0; i < MIN(shown->len, MAX_SUGGESTIONS); i++)
		g_string_append_printf(text, "%s%s", i ? ", " : "", (char *)shown->pdata[i]);
	if (shown->len > MAX_SUGGESTIONS)
		g_string_append_printf(text, " and %u more", shown->len - MAX_SUGGESTIONS);
	return g_string_free(text, FALSE);
}

/* Why the package in a directory of that name did not load, if there is one. */
static const char *problem_of(const json_t *problems, const char *name)
{
	g_autofree char *ending = g_strconcat("/", name, NULL);
	const json_t *problem;
	size_t i;

	json_array_foreach (problems, i, problem) {
		g_autofree char *directory = g_path_get_dirname(box_json_string(problem, "path"));

		if (g_str_has_suffix(directory, ending))
			return box_json_string(problem, "error");
	}
	return NULL;
}

static void refuse_name(const char *tenant, const char *name, char *const *bound, GError **error)
{
	json_auto_t *problems = json_array();
	g_autoptr(GPtrArray) skills = list_store(tenant, true, problems, error);

	if (!skills)
		return;
	g_autofree char *names = suggest_names(skills, name, bound);

	box_fail(error, BOX_SKILL_NOT_FOUND, is_bound(bound, name) ? problem_of(problems, name) : NULL,
		 "no skill is named \"%.200s\"; %s", name, names);
}

struct box_skill *box_store_find(const char *tenant, const char *name, char *const *bound, GError **error)
{
	if (is_bound(bound, name) && box_skill_check_name(name, NULL)) {
		g_autoptr(GPtrArray) found = search_store(tenant, (struct walk){ .wanted = name }, error);

		if (!found)
			return NULL;
		if (found->len > 0)
			return g_ptr_array_steal_index(found, 0);
	}
	if (error)
		refuse_name(tenant, name, bound, error);
	return NULL;
}

static int compare_to_name(const void *name, const void *skill)
{
	return strcmp(name, (*(struct box_skill *const *)skill)->name);
}

const struct box_skill *box_skills_named(const GPtrArray *skills, const char *name)
{
	struct box_skill **found =
		skills->len ? bsearch(name, skills->pdata, skills->len, sizeof(*found), compare_to_name) : NULL;

	return found ? *found : NULL;
}

GPtrArray *box_store_list_bound(const char *tenant, char *const *bound, json_t *problems, GError **error)
{
	g_autoptr(GPtrArray) all = list_store(tenant, true, problems, error);

	if (!all)
		return NULL;
	for (char *const *name = bound; name && *name; name++) {
		if (!box_skills_named(all, *name)) {
			refuse_name(tenant, *name, NULL, error);
			return NULL;
		}
	}
	GPtrArray *skills = new_skill_array();

	for (guint i = 0; i < all->len; i++)
		if (is_bound(bound, ((struct box_skill *)all->pdata[i])->name))
			g_ptr_array_add(skills, g_steal_pointer(&all->pdata[i]));
	return skills;
}

char **box_store_split_names(char *const *values)
{
	if (!values)
		return NULL;
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (; *values; values++) {
		g_auto(GStrv) parts = g_strsplit(*values, ",", -1);

		for (char **part = parts; *part; part++)
			if (*g_strstrip(*part))
				g_strv_builder_add(names, *part);
	}
	return g_strv_builder_end(names);
}
