#include "common/spec/mount.h"

#include "common/base/file.h"
#include "common/base/rights.h"
#include "common/settings/config.h"
#include "common/settings/history.h"
#include "common/settings/layout.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum use {
	READ_ONLY_MOUNT,
	WRITABLE_MOUNT,
	WORKSPACE,
	DEFAULT_WORKSPACE
};

/* These match a path with its symlinks resolved. A name that ends in a slash takes in all that is beneath it. */
static const char never_shared[] = "/proc/ /sys/ /dev/ /boot/ /run/ /var/run/ /etc /root";
static const char never_written[] =
	"/etc/ /bin/ /sbin/ /lib/ /lib32/ /lib64/ /libx32/ /usr /usr/bin/ /usr/sbin/ /usr/lib/ /usr/lib32/ /usr/lib64/ "
	"/usr/libx32/ /usr/libexec/ /usr/include/ /usr/share /usr/local /usr/local/bin/ /usr/local/sbin/ "
	"/usr/local/lib/ /var /var/cache /var/lib /var/log /var/spool/ /var/tmp /home /tmp";
static const char never_covered[] = "/proc/ /sys/ /dev/";

static bool is_listed(const char *path, const char *list)
{
	if (g_str_equal(path, "/"))
		return true;
	for (const char *name = list; *name; name += strspn(name, " ")) {
		size_t length = strcspn(name, " ");
		bool tree = name[length - 1] == '/';
		size_t stem = length - tree;

		if (strncmp(path, name, stem) == 0 && (!path[stem] || (tree && path[stem] == '/')))
			return true;
		name += length;
	}
	return false;
}

char *box_resolve_existing(const char *path)
{
	char resolved[PATH_MAX];
	g_autofree char *head = g_strdup(path);

	while (*head && !realpath(head, resolved))
		*strrchr(head, '/') = '\0';
	return g_build_filename(*head ? resolved : "/", path + strlen(head), NULL);
}

static const char *noun(enum use use)
{
	return use == WRITABLE_MOUNT ? "a writable mount" : use == READ_ONLY_MOUNT ? "a mount" : "the workspace";
}

/* A path on the host that a sandbox is to see. */
struct source {
	const char *typed;
	char *resolved;
	enum use use;
};

static bool refuse(const struct source *source, const char *cause, const char *hint, GError **error)
{
	if (source->resolved && !g_str_equal(source->typed, source->resolved))
		return box_fail(error, BOX_BAD_MOUNT, hint, "cannot use %s (which is %s) as %s: %s", source->typed,
				source->resolved, noun(source->use), cause);
	return box_fail(error, BOX_BAD_MOUNT, hint, "cannot use %s as %s: %s", source->typed, noun(source->use), cause);
}

static bool check_not_system(const struct source *source, GError **error)
{
	const char *path = source->resolved;
	bool holds_user_files = g_str_has_prefix(path, "/dev/shm/") || box_path_beneath(path, "/run/media");

	if (!holds_user_files && is_listed(path, never_shared))
		return refuse(source, "it is a system directory, or part of one",
			      "give a directory that holds only what the command needs", error);
	if (source->use != READ_ONLY_MOUNT && is_listed(path, never_written))
		return refuse(source, "it is a system directory, or part of one",
			      "give a directory of your own, or mount this one read-only", error);
	return true;
}

/* Whoever reaches box's own directories commands every session. */
static bool check_apart(const struct source *source, const char *own, const char *what, const char *hint,
			GError **error)
{
	g_autofree char *resolved = box_resolve_existing(own);
	bool inside = box_path_beneath(source->resolved, resolved);

	if (!inside && !box_path_beneath(resolved, source->resolved))
		return true;
	g_autofree char *cause = g_strdup_printf("it %s box's %s, %s", inside ? "is in" : "holds", what, resolved);

	return refuse(source, cause, hint, error);
}

static bool is_under(const struct source *source, const char *root)
{
	g_autofree char *resolved = box_resolve_existing(root);

	return box_path_beneath(source->resolved, resolved);
}

static bool check_allowed(const struct source *source, GError **error)
{
	if (!box_config_is_set("local.allowed_mount_roots"))
		return true;
	char *const *roots = box_config_list("local.allowed_mount_roots");
	const char *host_root = box_config_string("local.host_root");

	if ((!*roots || source->use == DEFAULT_WORKSPACE) && is_under(source, host_root))
		return true;
	for (char *const *root = roots; *root; root++)
		if (is_under(source, *root))
			return true;
	g_autofree char *listed = *roots ? g_strjoinv(", ", (char **)roots) : g_strdup(host_root);
	g_autofree char *cause = g_strdup_printf("it is outside box.local.allowed_mount_roots (%s)", listed);

	return refuse(source, cause, "give a path beneath one of those, or add this one to that key", error);
}

static bool check_place(const struct source *source, GError **error)
{
	g_autofree char *runtime = box_runtime_path(), *private_path = box_private_path();

	if (!g_utf8_validate(source->resolved, -1, NULL))
		return refuse(source, "its path is not UTF-8", "rename it", error);
	return check_not_system(source, error) && check_allowed(source, error) &&
	       check_apart(source, runtime, "runtime directory",
			   "give a narrower path, or set BOX_RUNTIME_DIR to somewhere else", error) &&
	       check_apart(source, private_path, "private data",
			   "give a narrower path, or set box.local.host_root to somewhere else", error);
}

static bool check_kind(const struct source *source, GError **error)
{
	struct stat st;

	if (stat(source->resolved, &st) < 0)
		return refuse(source, g_strerror(errno), NULL, error);
	if (source->use >= WORKSPACE)
		return S_ISDIR(st.st_mode) || refuse(source, "it is not a directory", "--mount shares one file", error);
	return S_ISDIR(st.st_mode) || S_ISREG(st.st_mode) ||
	       refuse(source, "it is neither a directory nor a regular file", NULL, error);
}

static bool check_links(const struct source *source, GError **error)
{
	if (g_str_equal(source->typed, source->resolved))
		return true;
	g_auto(BoxRoute) route = box_route_trace(source->typed);
	g_autofree char *cause = box_history_explain_link(&route);

	return !cause || refuse(source, cause, BOX_OWN_LINK_HINT, error);
}

static char *check_source(const char *path, enum use use, GError **error)
{
	char resolved[PATH_MAX];
	struct source source = { path, realpath(path, resolved), use };

	if (!*path)
		box_fail(error, BOX_BAD_MOUNT, NULL, "the path of %s is empty", noun(use));
	else if (!source.resolved && errno == ENOENT)
		refuse(&source, "it does not exist", "check the path, or create it first", error);
	else if (!source.resolved)
		refuse(&source, g_strerror(errno), NULL, error);
	else if (check_place(&source, error) && check_kind(&source, error) && check_links(&source, error))
		return g_strdup(resolved);
	return NULL;
}

/* Each leading part of the path is tried, since the way into the workspace may be a symlink too. */
bool box_mount_check_route(const char *path, const char *resolved, const char *workspace, GError **error)
{
	if (!workspace || box_path_beneath(resolved, workspace))
		return true;
	g_autofree char *current = g_path_is_absolute(path) ? NULL : g_get_current_dir();
	g_autofree char *whole = g_build_filename(current ? current : "/", path, "/", NULL);
	char reached[PATH_MAX];

	for (const char *slash = whole; (slash = strchr(slash + 1, '/'));) {
		g_autofree char *head = g_strndup(whole, slash - whole);

		if (!realpath(head, reached) || !box_path_beneath(reached, workspace))
			continue;
		g_autofree char *meant = box_absolute_path(slash + strspn(slash, "/"), reached);

		if (box_path_beneath(meant, workspace))
			return box_fail(error, BOX_BAD_MOUNT, BOX_OWN_LINK_HINT,
					"cannot mount %s: it leads to %s through a symlink in the workspace, which a "
					"command could have left there",
					path, resolved);
	}
	return true;
}

char *box_mount_check_workspace(const char *path, GError **error)
{
	return check_source(path, WORKSPACE, error);
}

static bool is_box_own(const char *workspace)
{
	const char *host_root = box_config_string("local.host_root");

	if (box_path_beneath(workspace, host_root))
		return true;
	g_autofree char *resolved = box_resolve_existing(host_root);

	return box_path_beneath(workspace, resolved);
}

void box_spec_set_workspace(struct box_spec *spec, const char *resolved)
{
	char *copy = g_strdup(resolved);

	g_free(spec->workspace);
	spec->workspace = copy;
	spec->project = copy && !is_box_own(copy);
}

bool box_check_skills_mount_point(const char *workspace, GError **error)
{
	g_autofree char *path = g_build_filename(workspace, BOX_SKILLS_DIRECTORY, NULL);
	struct stat st;

	return lstat(path, &st) < 0 || S_ISDIR(st.st_mode) ||
	       box_fail(error, BOX_BAD_MOUNT, "remove or rename it",
			"cannot mount skills: " BOX_SKILLS_DIRECTORY " in the workspace is %s",
			S_ISLNK(st.st_mode) ? "a symlink" : "not a directory");
}

/* A command that had the whole default workspace could have left a symlink where a tenant's belongs. */
static bool check_tenant_is_real(const struct source *source, const char *tenant, GError **error)
{
	if (!tenant)
		return true;
	g_autofree char *root = box_resolve_existing(box_config_string("local.default_workspace"));
	g_autofree char *expected = g_build_filename(root, "tenants", tenant, NULL);

	return g_str_equal(source->resolved, expected) ||
	       refuse(source, "a tenant's directory must not be behind a symlink", "remove the link", error);
}

char *box_mount_default_workspace(const char *tenant, GError **error)
{
	g_autofree char *path = box_workspace_path(tenant);
	g_autofree char *resolved = box_resolve_existing(path);
	struct source source = { path, resolved, DEFAULT_WORKSPACE };
	struct stat st;

	if (!check_tenant_is_real(&source, tenant, error) || !check_place(&source, error))
		return NULL;
	if (lstat(resolved, &st) == 0 && S_ISDIR(st.st_mode))
		return g_steal_pointer(&resolved);
	if (g_mkdir_with_parents(resolved, 0777) < 0) {
		box_fail_errno(error, "cannot create the workspace %s", path);
		box_refine(error, BOX_BAD_MOUNT, "give a directory with -w, or set box.local.host_root");
		return NULL;
	}
	return check_source(resolved, DEFAULT_WORKSPACE, error);
}

/* The path was checked with its symlinks resolved, so one that is there now dangles, or was swapped in since. */
int box_make_like_parent(const char *path)
{
	int existing = box_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	if (existing >= 0 || errno != ENOENT)
		return existing;
	g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
	BOX_AUTO_FD int parent = box_make_like_parent(parent_path);
	g_auto(BoxRights) rights = { 0 };

	if (parent < 0 || !box_act_as_owner_of(&rights, parent, NULL) ||
	    (mkdirat(parent, name, 0777) < 0 && errno != EEXIST))
		return -1;
	return box_openat2(parent, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

char *box_mount_make_workspace(const char *path, const char *tenant, GError **error)
{
	g_autofree char *resolved = box_resolve_existing(path), *own = box_workspace_path(tenant);
	g_autofree char *own_resolved = box_resolve_existing(own);
	bool is_own = g_str_equal(resolved, own_resolved);
	struct source source = { path, resolved, is_own ? DEFAULT_WORKSPACE : WORKSPACE };

	if ((is_own && !check_tenant_is_real(&source, tenant, error)) || !check_place(&source, error) ||
	    !check_links(&source, error))
		return NULL;
	BOX_AUTO_FD int made = box_make_like_parent(resolved);

	if (made >= 0)
		return g_steal_pointer(&resolved);
	refuse(&source, errno == ELOOP ? "a symlink in its path leads nowhere" : g_strerror(errno), NULL, error);
	return NULL;
}

char *box_mount_check_target(const struct box_spec *spec, const char *target, GError **error)
{
	g_autofree char *normal = box_absolute_path(target, "/");
	const char *cause = NULL, *hint = "choose another target, as in SOURCE:/data";

	if (target[0] != '/')
		cause = "it is not an absolute path";
	else if (!g_utf8_validate(normal, -1, NULL))
		cause = "it is not UTF-8";
	else if (strlen(normal) >= PATH_MAX)
		cause = "it is too long";
	else if (is_listed(normal, never_covered))
		cause = "the sandbox needs its own /, /proc, /sys and /dev";
	else if (g_strcmp0(normal, spec->workspace_target) == 0)
		cause = "the workspace is there, and -w chooses it";
	if (!cause)
		return g_steal_pointer(&normal);
	box_fail(error, BOX_BAD_MOUNT, hint, "cannot use %s as a mount's target: %s", target, cause);
	return NULL;
}

struct box_mount *box_mount_check(const struct box_spec *spec, const char *source, const char *target, bool writable,
				  GError **error)
{
	const struct box_profile *profile = box_profile_find(spec->profile);

	if (writable && profile && profile->locked && !profile->workspace_writable) {
		box_warn("%s is mounted read-only: the profile %s locks that", source, profile->name);
		writable = false;
	}
	g_autofree char *resolved = check_source(source, writable ? WRITABLE_MOUNT : READ_ONLY_MOUNT, error);

	if (resolved && !box_mount_check_route(source, resolved, spec->workspace, error))
		return NULL;
	if (resolved && writable && strstr(resolved, "/" BOX_LANGBOT_STORE)) {
		refuse(&(struct source){ source, resolved, WRITABLE_MOUNT },
		       "LangBot keeps its skills' revisions there", "mount it read-only", error);
		return NULL;
	}
	g_autofree char *same_path = target ? NULL : box_absolute_path(source, NULL);
	g_autofree char *normal = resolved ? box_mount_check_target(spec, target ? target : same_path, error) : NULL;

	return normal ? box_mount_new(resolved, normal, writable) : NULL;
}

static bool is_mode(const char *text)
{
	return g_ascii_strcasecmp(text, "ro") == 0 || g_ascii_strcasecmp(text, "rw") == 0;
}

struct box_mount *box_mount_parse(const struct box_spec *spec, const char *text, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 4);
	guint count = g_strv_length(parts);
	bool has_mode = count > 1 && is_mode(parts[count - 1]);

	if (count == 0 || count - has_mode > 2 || count > 3) {
		box_fail(error, BOX_USAGE, "to share a path that holds a colon, give a symlink to it",
			 "--mount must be SOURCE[:TARGET[:ro|rw]], not \"%s\"", text);
		return NULL;
	}
	const char *target = count - has_mode == 2 && *parts[1] ? parts[1] : NULL;

	return box_mount_check(spec, parts[0], target, has_mode && g_ascii_strcasecmp(parts[count - 1], "rw") == 0,
			       error);
}
