#include "common/toolchains/plan.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"
#include "common/spec/system-paths.h"
#include "common/toolchains/table.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	MAX_SETTING_FILE = 1 << 20
};

json_t *box_plan_new(void)
{
	return json_pack("{s{} s{} s{} s{}}", "mounts", "links", "texts", "env");
}

void box_plan_set(json_t *plan, const char *member, const char *key, const char *value)
{
	if (value)
		json_object_set_new(json_object_get(plan, member), key, json_string(value));
}

static bool has_parent_of(json_t *places, const char *path)
{
	for (void *at = json_object_iter(places); at; at = json_object_iter_next(places, at))
		if (box_path_beneath(path, json_object_iter_key(at)))
			return true;
	return false;
}

bool box_plan_covers(const json_t *plan, const char *path)
{
	for (const char *const *system = box_system_paths; *system; system++)
		if (box_path_beneath(path, *system))
			return true;
	return has_parent_of(json_object_get(plan, "mounts"), path) ||
	       has_parent_of(json_object_get(plan, "links"), path);
}

const struct box_mount *box_mount_holding(const struct box_spec *spec, const char *inside)
{
	const struct box_mount *found = NULL;

	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (box_path_beneath(inside, mount->target) &&
		    (!found || box_path_beneath(mount->target, found->target)))
			found = mount;
	}
	return found;
}

const char *box_in_workspace(const struct box_spec *spec, const char *inside)
{
	const char *rest = spec->workspace ? box_path_beneath(inside, spec->workspace_target) : NULL;

	return rest || !spec->project ? rest : box_path_beneath(inside, spec->workspace);
}

char *box_host_side(const struct box_spec *spec, const char *inside)
{
	const struct box_mount *mount = box_mount_holding(spec, inside);
	const char *rest = box_in_workspace(spec, inside);

	if (mount)
		return g_build_filename(mount->source, box_path_beneath(inside, mount->target), NULL);
	return rest ? g_build_filename(spec->workspace, rest, NULL) : g_strdup(inside);
}

static bool overlap(const char *one, const char *other)
{
	return other && (box_path_beneath(one, other) || box_path_beneath(other, one));
}

/* Returns the path with its symlinks resolved, if the rules for any mount allow it and it is apart from the project. */
static char *admit(const struct box_spec *spec, const char *path)
{
	struct box_mount *mount = box_mount_check(spec, path, NULL, false, NULL);
	bool fit = mount && !overlap(mount->source, spec->workspace) && !box_toolchain_is_shared(mount->source);
	char *source = fit ? g_steal_pointer(&mount->source) : NULL;

	box_mount_free(mount);
	return source;
}

static void add_mount(json_t *plan, const char *source, const char *target, const struct stat *st)
{
	json_object_set_new(json_object_get(plan, "mounts"), target, json_pack("[sI]", source, (json_int_t)st->st_ino));
}

bool box_plan_show_at(json_t *plan, const struct box_spec *spec, const char *path, const char *target)
{
	struct stat st;
	g_autofree char *source = stat(path, &st) == 0 ? admit(spec, path) : NULL;

	if (source)
		add_mount(plan, source, target, &st);
	return source != NULL;
}

static const char *secret_beneath(const GPtrArray *secrets, const char *path)
{
	for (guint i = 0; i < secrets->len; i++)
		if (box_path_beneath(secrets->pdata[i], path))
			return secrets->pdata[i];
	return NULL;
}

/* A directory that holds a secret is shown entry by entry: covering the secret afterwards would leave a moment. */
static void show_without(json_t *plan, const char *path, const GPtrArray *secrets)
{
	struct stat st;

	if (lstat(path, &st) < 0 || box_plan_covers(plan, path))
		return;
	const char *secret = secret_beneath(secrets, path);

	if (S_ISLNK(st.st_mode)) {
		g_autofree char *link = g_file_read_link(path, NULL);

		box_plan_set(plan, "links", path, link);
	} else if (!secret && (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode))) {
		add_mount(plan, path, path, &st);
	} else if (S_ISDIR(st.st_mode)) {
		g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);

		for (const char *name; listing && (name = g_dir_read_name(listing));) {
			g_autofree char *entry = g_build_filename(path, name, NULL);

			show_without(plan, entry, secrets);
		}
	}
}

/* In the pattern, a * stands for one whole name. glob(3) would bring the user database into static programs. */
static void find_secrets(const char *directory, const char *pattern, GPtrArray *found)
{
	const char *star = strchr(pattern, '*');
	g_autofree char *head = star ? g_strndup(pattern, star - pattern) : g_strdup(pattern);
	g_autofree char *path = g_build_filename(directory, head, NULL);
	g_autoptr(GDir) listing = star ? g_dir_open(path, 0, NULL) : NULL;

	if (!star && access(path, F_OK) == 0)
		g_ptr_array_add(found, g_steal_pointer(&path));
	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree char *entry = g_build_filename(path, name, NULL);

		find_secrets(entry, star + 2, found);
	}
}

/* A part that is a symlink, as when versions/ has been moved to a larger disk, is shown where it really is. */
static void show_part(json_t *plan, const struct box_spec *spec, const char *root, const char *part,
		      const GPtrArray *secrets)
{
	g_autofree char *path = box_absolute_path(part, root);
	bool is_nested = strchr(part, '/');
	struct stat st;

	if (lstat(path, &st) < 0)
		return;
	g_autofree char *real = S_ISLNK(st.st_mode) || is_nested ? box_resolve_existing(path) : g_strdup(path);

	if (g_str_equal(real, path) || (!is_nested && box_plan_covers(plan, real)))
		show_without(plan, path, secrets);
	else if (!secret_beneath(secrets, path))
		box_plan_show_at(plan, spec, path, path);
}

bool box_plan_show(json_t *plan, const struct box_spec *spec, const char *root, const char *parts, const char *secrets)
{
	g_autofree char *real = admit(spec, root);
	g_auto(GStrv) names = g_strsplit(parts, " ", -1);
	g_auto(GStrv) patterns = g_strsplit(secrets ? secrets : "", " ", -1);
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

	if (!real)
		return false;
	if (!g_str_equal(real, root) && !box_plan_covers(plan, root))
		box_plan_set(plan, "links", root, real);
	for (char **pattern = patterns; *pattern; pattern++)
		find_secrets(real, *pattern, found);
	for (char **name = names; *name; name++)
		show_part(plan, spec, real, *name, found);
	return true;
}

char *box_path_from_variable(const char *name)
{
	const char *value = name ? g_getenv(name) : NULL;
	/* GOPATH is a list, of which the first is written to. */
	g_autofree char *first = value && *value == '/' ? g_strndup(value, strcspn(value, ":")) : NULL;

	return first ? box_absolute_path(first, "/") : NULL;
}

char *box_read_setting_file(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;
	bool regular = fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode);
	GString *text = regular ? box_read_all(fd, MAX_SETTING_FILE) : NULL;

	return text ? g_string_free(text, FALSE) : NULL;
}
