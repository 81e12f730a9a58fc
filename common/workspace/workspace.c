#include "common/workspace/workspace.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/sync.h"
#include "common/settings/config.h"
#include "common/skills/activation.h"
#include "common/skills/langbot-store.h"
#include "common/skills/registration.h"
#include "common/skills/store.h"
#include "common/spec/host-path.h"
#include "common/spec/protect.h"
#include "common/workspace/quota-hold.h"
#include "common/workspace/remote-files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <unistd.h>

/*
 * Symlinks are followed here, by name, because an absolute one means what it does in the sandbox. The kernel follows
 * none, so a link that is swapped in after that can only make a call fail.
 */
#define CONFINED (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
#define INSIDE_HINT "give a path that is relative to the workspace or starts with " BOX_WORKSPACE

enum {
	MAX_LINKS = 40,
	MAX_STEPS = 4096,
};

/* A directory of the host's that is seen at or beneath /workspace, or as the session's /tmp or home. */
struct root {
	char *target;
	int fd;
	char *file; /* set when only this one file of the directory is mounted */
	bool writable;
};

struct box_workspace {
	const struct box_spec *spec;
	GArray *roots; /* the workspace itself comes first */
	struct box_rights rights;
	struct box_session_files *session; /* NULL until a name is in its /tmp or home */
	GPtrArray *litter;                 /* copies of remote directories */
};

struct place {
	int root;
	const char *rest; /* points into the path */
	bool writable;
};

/* The one place that says where a normalised path beneath one of the roots is kept. */
static struct place locate(const struct box_workspace *workspace, const char *path)
{
	const struct root *best = &g_array_index(workspace->roots, struct root, 0);

	for (guint i = 1; i < workspace->roots->len; i++) {
		const struct root *root = &g_array_index(workspace->roots, struct root, i);
		const char *beneath = box_path_beneath(path, root->target);

		if (beneath && !(root->file && *beneath) &&
		    (strlen(root->target) > strlen(best->target) || !box_path_beneath(path, best->target)))
			best = root;
	}
	const char *rest = best->file ? best->file : box_path_beneath(path, best->target);

	return (struct place){ best->fd, *rest ? rest : ".", best->writable };
}

static bool add_root(struct box_workspace *workspace, const char *source, const char *target, bool writable,
		     GError **error)
{
	struct root root = { .writable = writable };

	root.fd = box_openat2(AT_FDCWD, source, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	if (root.fd < 0 && errno == ENOTDIR && workspace->roots->len > 0) {
		g_autofree char *parent = g_path_get_dirname(source);

		root.fd = box_openat2(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
		root.file = root.fd < 0 ? NULL : g_path_get_basename(source);
		root.writable = false; /* the sandbox would go on seeing the file that was replaced */
	}
	if (root.fd < 0)
		return box_fail_errno(error, "cannot open %s, which is seen as %s", source, target);
	root.target = g_strdup(target);
	g_array_append_val(workspace->roots, root);
	return true;
}

static bool act_as_owner(struct box_workspace *workspace, const char *path, GError **error)
{
	return box_act_as_owner_of(&workspace->rights, locate(workspace, path).root, error);
}

static bool is_skill_path(const char *path)
{
	const char *rest = box_path_beneath(path, BOX_SKILLS_TARGET);

	return rest && *rest;
}

static bool add_stored_skill(struct box_workspace *workspace, const char *name, const char *target, GError **error)
{
	const struct box_spec *spec = workspace->spec;
	g_autoptr(BoxSkill) skill = box_store_find(spec->tenant, name, spec->bound, error);
	struct box_mount *mount = skill ? box_skill_mount(spec, skill, error) : NULL;
	bool added = mount && add_root(workspace, mount->source, target, false, error);

	box_mount_free(mount);
	return added;
}

/* The session's mounts at and beneath the skill's target come first, as commands see those. */
static bool add_skill(struct box_workspace *workspace, const char *name, const char *target, GError **error)
{
	const struct box_spec *spec = workspace->spec;
	bool editable = spec->workspace_writable && box_json_contains(spec->activated, name);
	guint before = workspace->roots->len;

	for (guint i = 0; box_spec_binds(spec, name) && i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];
		const char *rest = box_path_beneath(mount->target, target);

		if (rest && access(mount->source, F_OK) == 0 &&
		    !add_root(workspace, mount->source, mount->target,
			      mount->writable || (editable && !*rest && box_may_edit_skill(spec, mount->source)),
			      error))
			return false;
	}
	return workspace->roots->len > before || add_stored_skill(workspace, name, target, error);
}

static bool has_root_in(const struct box_workspace *workspace, const char *path)
{
	for (guint i = 0; i < workspace->roots->len; i++)
		if (box_path_beneath(g_array_index(workspace->roots, struct root, i).target, path))
			return true;
	return false;
}

static bool is_inside(const struct box_workspace *workspace, const char *path)
{
	for (guint i = 0; i < workspace->roots->len; i++)
		if (box_path_beneath(path, g_array_index(workspace->roots, struct root, i).target))
			return true;
	return false;
}

/*
 * Readies a path for locate. A skill is looked up only when a path leads into it, so other calls pay nothing for the
 * store. In one, root has the rights of the skill's owner, as a sandbox does.
 */
static bool admit(struct box_workspace *workspace, const char *path, GError **error)
{
	if (!is_skill_path(path))
		return act_as_owner(workspace, box_path_beneath(path, BOX_WORKSPACE) ? BOX_WORKSPACE : path, error);
	const char *rest = box_path_beneath(path, BOX_SKILLS_TARGET);
	g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
	g_autofree char *target = g_build_filename(BOX_SKILLS_TARGET, name, NULL);

	box_act_as_self(&workspace->rights);
	bool found = has_root_in(workspace, target) || add_skill(workspace, name, target, error);

	return act_as_owner(workspace, found ? path : BOX_WORKSPACE, found ? error : NULL) && found;
}

struct box_workspace *box_workspace_open(const struct box_spec *spec, GError **error)
{
	if (!box_config_require_enabled("using the workspace's files", error) || !box_spec_check_startable(spec, error))
		return NULL;
	if (!spec->workspace) {
		box_fail(error, BOX_NOT_FOUND, "use a session that has one", "the session has no workspace");
		return NULL;
	}
	g_autoptr(BoxWorkspace) workspace = g_new0(struct box_workspace, 1);

	workspace->spec = spec;
	workspace->litter = g_ptr_array_new_with_free_func(g_free);
	workspace->roots = g_array_new(FALSE, FALSE, sizeof(struct root));
	if (!add_root(workspace, spec->workspace, BOX_WORKSPACE, spec->workspace_writable, error))
		return NULL;
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (box_path_beneath(mount->target, BOX_WORKSPACE) && !is_skill_path(mount->target) &&
		    !add_root(workspace, mount->source, mount->target, mount->writable, error))
			return NULL;
	}
	return act_as_owner(workspace, BOX_WORKSPACE, error) ? g_steal_pointer(&workspace) : NULL;
}

void box_workspace_free(struct box_workspace *workspace)
{
	if (!workspace)
		return;
	box_rights_restore(&workspace->rights);
	for (guint i = 0; i < workspace->roots->len; i++) {
		struct root *root = &g_array_index(workspace->roots, struct root, i);

		close(root->fd);
		g_free(root->target);
		g_free(root->file);
	}
	for (guint i = 0; i < workspace->litter->len; i++)
		box_remove_tree(AT_FDCWD, workspace->litter->pdata[i]);
	g_ptr_array_unref(workspace->litter);
	box_session_files_free(workspace->session);
	g_array_unref(workspace->roots);
	g_free(workspace);
}

static bool fail_as_outside(const char *name, const char *hint, GError **error)
{
	return box_fail(error, BOX_OUTSIDE_WORKSPACE, hint, "Path escapes the workspace boundary: %s", name);
}

static char *normalise(const struct box_workspace *workspace, const char *name, bool to_read, GError **error)
{
	if (strlen(name) >= PATH_MAX) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the path is longer than %d bytes", PATH_MAX - 1);
		return NULL;
	}
	/* GLib keeps a leading pair of slashes. */
	const char *start = name + MAX(strspn(name, "/"), 1) - 1;
	/* Whoever writes ~/a means what a shell does, and a directory named ~ would be a trap for `rm -r`. */
	g_autofree char *in_home = g_str_has_prefix(name, "~/") ? g_strconcat(BOX_HOME, name + 1, NULL) : NULL;
	g_autofree char *canonical = g_canonicalize_filename(in_home ?: start, BOX_WORKSPACE);
	g_autofree char *path = box_host_path_translate(workspace->spec, canonical);

	if (box_path_beneath(path, BOX_WORKSPACE) || (to_read && box_may_be_session_file(workspace->spec, path)))
		return g_steal_pointer(&path);
	fail_as_outside(name,
			box_path_beneath(path, "/tmp") ? INSIDE_HINT "; only commands write in /tmp" : INSIDE_HINT,
			error);
	return NULL;
}

/* NULL unless the path is a symlink. A target that names the workspace by its host path is inside too. */
static char *read_link(const struct box_workspace *workspace, const char *path)
{
	struct place place = locate(workspace, path);
	BOX_AUTO_FD int fd = box_openat2(place.root, place.rest, O_PATH | O_NOFOLLOW, 0, CONFINED);
	g_autofree char *target = fd < 0 ? NULL : box_read_link(fd, "");

	if (!target)
		return NULL;
	const char *inside = box_path_beneath(target, workspace->spec->workspace);

	if (!inside)
		inside = box_path_beneath(target, workspace->spec->workspace_target);
	return inside ? g_strconcat(BOX_WORKSPACE "/", inside, NULL) : g_strdup(target);
}

static void drop_last_component(GString *path)
{
	if (path->len > 0)
		g_string_truncate(path, strrchr(path->str, '/') - path->str);
}

/* Moves the first component of `ahead` to the end of `walked`, where "" stands for the sandbox's root. */
static void take_step(GString *walked, GString *ahead)
{
	size_t length = strcspn(ahead->str, "/");

	if (length == 2 && g_str_has_prefix(ahead->str, ".."))
		drop_last_component(walked);
	else if (length > 1 || (length == 1 && ahead->str[0] != '.'))
		g_string_append_len(g_string_append_c(walked, '/'), ahead->str, (gssize)length);
	g_string_erase(ahead, 0, (gssize)MIN(length + 1, ahead->len));
}

/* The same path without symlinks. What does not exist is taken as it is written. */
static char *follow_links(struct box_workspace *workspace, const char *path, GError **error)
{
	g_autoptr(GString) walked = g_string_new(NULL);
	g_autoptr(GString) ahead = g_string_new(path);

	for (int steps = 0, links = 0; ahead->len > 0; steps++) {
		if (steps > MAX_STEPS || links > MAX_LINKS) {
			box_fail(error, BOX_NOT_FOUND, "look for a link that leads back to itself",
				 "%s leads through too many symbolic links", path);
			return NULL;
		}
		take_step(walked, ahead);
		/* Whatever the host has at .skills, a symlink included, is covered in a sandbox. */
		if (walked->len == 0 || g_str_equal(walked->str, BOX_SKILLS_TARGET))
			continue;
		if (!is_inside(workspace, walked->str) && has_root_in(workspace, walked->str))
			continue;
		if (!is_inside(workspace, walked->str))
			break;
		if (!admit(workspace, walked->str, error))
			return NULL;
		g_autofree char *target = read_link(workspace, walked->str);

		if (!target)
			continue;
		links++;
		g_string_prepend(g_string_prepend_c(ahead, '/'), target);
		drop_last_component(walked);
		if (target[0] == '/')
			g_string_truncate(walked, 0);
	}
	if (g_str_equal(walked->str, BOX_SKILLS_TARGET)) {
		box_fail(error, BOX_SKILL_NOT_FOUND, "give a path under " BOX_SKILLS_TARGET "/NAME",
			 "%s names no skill", path);
		return NULL;
	}
	if (is_inside(workspace, walked->str))
		return admit(workspace, walked->str, error) ? g_strdup(walked->str) : NULL;
	box_fail(error, BOX_OUTSIDE_WORKSPACE, INSIDE_HINT,
		 "Path escapes the workspace boundary through a symbolic link: %s", path);
	return NULL;
}

static bool fail_to_open(const char *name, GError **error)
{
	if (errno == ELOOP || errno == EXDEV)
		return box_fail(error, BOX_OUTSIDE_WORKSPACE, "try again when no command is moving it",
				"Path may escape the workspace boundary: part of %s was swapped during the call", name);
	if (errno == ENOENT)
		return box_fail(error, BOX_NOT_FOUND, "read its directory, or use glob, to see what there is",
				"File not found: %s", name);
	return box_fail_errno(error, "cannot open %s", name);
}

/* O_PATH opens neither a device nor a FIFO, so the type can be checked first. */
static int find(struct place place, const char *name, struct stat *st, GError **error)
{
	BOX_AUTO_FD int fd = box_openat2(place.root, place.rest, O_PATH, 0, CONFINED);

	if (fd >= 0 && fstat(fd, st) == 0)
		return S_ISDIR(st->st_mode) || box_require_regular(st, name, error) ? g_steal_fd(&fd) : -1;
	fail_to_open(name, error);
	return -1;
}

static int open_local(struct box_workspace *workspace, const char *path, const char *name, struct stat *st,
		      GError **error)
{
	g_autofree char *real = follow_links(workspace, path, error);
	BOX_AUTO_FD int found = real ? find(locate(workspace, real), name, st, error) : -1;

	if (found < 0)
		return -1;
	int fd = box_reopen(found, O_RDONLY);

	if (fd < 0)
		box_fail_errno(error, "cannot open %s", name);
	return fd;
}

static bool add_session_roots(struct box_workspace *workspace, const char *name, GError **error)
{
	if (workspace->session)
		return true;
	const struct box_session_files *files = workspace->session = box_session_files_find(workspace->spec);

	if (!files)
		return fail_as_outside(
			name, INSIDE_HINT "; the session is not running, so it has no /tmp or home to read", error);
	return (!files->tmp.source || add_root(workspace, files->tmp.source, files->tmp.target, false, error)) &&
	       (!files->home.source || add_root(workspace, files->home.source, files->home.target, false, error));
}

/* A directory's copy becomes a root, so that it is fetched once. Those above it are then outside. */
static int open_remote(struct box_workspace *workspace, const char *path, GError **error)
{
	char *copy = NULL;
	BOX_AUTO_FD int fd = box_remote_open(workspace->session, path, &copy, error);

	if (copy)
		g_ptr_array_add(workspace->litter, copy);
	return fd >= 0 && (!copy || add_root(workspace, copy, path, false, error)) ? g_steal_fd(&fd) : -1;
}

static int with_status(int fd, const char *name, struct stat *st, GError **error)
{
	if (fd >= 0 && fstat(fd, st) < 0) {
		box_fail_errno(error, "cannot open %s", name);
		box_close_fd(&fd);
	}
	return fd;
}

static int open_in_session(struct box_workspace *workspace, const char *path, const char *name, struct stat *st,
			   GError **error)
{
	/* Only the caller's own rights reach the session's keeper and its scratch directory. */
	box_act_as_self(&workspace->rights);
	if (!add_session_roots(workspace, name, error))
		return -1;
	const struct box_session_files *files = workspace->session;
	int saved = box_session_files_open_saved(files, path);

	if (saved >= 0)
		return with_status(saved, name, st, error);
	if (box_session_files_in_other_mount(files, path)) {
		fail_as_outside(name, "it is in a mount, which only commands can read", error);
		return -1;
	}
	if (is_inside(workspace, path))
		return open_local(workspace, path, name, st, error);
	if ((!files->tmp.source || !files->home.source) && !has_root_in(workspace, path))
		return with_status(open_remote(workspace, path, error), name, st, error);
	g_autofree char *hint = g_strdup_printf(INSIDE_HINT ", %s or %s", files->tmp.target, files->home.target);

	fail_as_outside(name, hint, error);
	return -1;
}

int box_workspace_open_existing(struct box_workspace *workspace, const char *name, struct stat *st, char **shown,
				GError **error)
{
	g_autofree char *path = normalise(workspace, name, true, error);

	if (!path)
		return -1;
	int fd = (box_path_beneath(path, BOX_WORKSPACE) ? open_local : open_in_session)(workspace, path, name, st,
											error);

	if (fd >= 0 && shown)
		*shown = g_steal_pointer(&path);
	return fd;
}

static gint64 count_missing_directories(int root, const char *parent)
{
	g_autoptr(GString) path = g_string_append(g_string_new("./"), parent);
	gint64 missing = 0;

	for (;; missing++, drop_last_component(path)) {
		BOX_AUTO_FD int found = box_openat2(root, path->str, O_PATH, 0, CONFINED);

		if (found >= 0 || errno != ENOENT || !strchr(path->str, '/'))
			return missing;
	}
}

/* A new file's parents are weighed with it before any is made, so that a refusal leaves nothing behind. */
static bool measure_quota(struct box_workspace *workspace, const char *real, const char *parent, size_t length,
			  struct box_quota *quota, GError **error)
{
	/* Only the caller's own rights reach the session's keeper. */
	box_act_as_self(&workspace->rights);
	if (!box_quota_measure(quota, workspace->spec, is_skill_path(real), error) || !admit(workspace, real, error))
		return false;
	gint64 missing = count_missing_directories(locate(workspace, real).root, parent);

	return missing == 0 ||
	       box_quota_check(quota, missing * box_quota_size_on_disk(1) + box_quota_size_on_disk((gint64)length),
			       missing + 1, real, error);
}

/* Entering a quota changes each file's ctime, which in someone's project is too much for one write. */
static void hold_quota(const struct box_spec *spec, const char *real, bool is_capped, struct box_quota_hold *hold)
{
	if (is_skill_path(real))
		box_quota_hold_store(hold, spec->tenant, spec->disk_mb, spec->disk_entries);
	else
		box_quota_hold(hold, (is_capped || !spec->disk_mb) && !spec->project ? spec->workspace : NULL,
			       spec->disk_mb, spec->disk_entries);
}

/* The normal form of a name no longer shows this. */
static bool ends_as_directory(const char *name)
{
	return g_str_has_suffix(name, "/") || g_str_has_suffix(name, "/.") || g_str_has_suffix(name, "/..");
}

static bool refuse_skill_change(const struct box_spec *spec, const char *real, const char *name, GError **error)
{
	const char *rest = box_path_beneath(real, BOX_SKILLS_TARGET);
	g_autofree char *skill = g_strndup(rest, strcspn(rest, "/"));
	g_autofree char *target = g_build_filename(BOX_SKILLS_TARGET, skill, NULL);
	const struct box_mount *mount = box_spec_find_mount(spec, target);

	if (mount && box_langbot_store_holds(mount->source))
		return box_fail(error, BOX_READ_ONLY, "change the skill in LangBot",
				"cannot write %s: it is in a revision that LangBot keeps", name);
	if (!box_json_contains(spec->activated, skill))
		return box_fail(error, BOX_READ_ONLY, "activate the skill first",
				"cannot write %s: the skill is not activated", name);
	return box_fail(error, BOX_READ_ONLY,
			"write elsewhere in /workspace, or register a copy under another name; the operator can give "
			"--edit-skills",
			"cannot write %s: the skill was not registered from this workspace, and others share it", name);
}

bool box_workspace_write(struct box_workspace *workspace, const char *name, const struct box_change *change,
			 GError **error)
{
	g_autofree char *path = normalise(workspace, name, false, error);
	g_autofree char *real = path ? follow_links(workspace, path, error) : NULL;
	struct stat st;

	if (!real)
		return false;
	struct place place = locate(workspace, real);

	if (!place.writable && workspace->spec->workspace_writable && is_skill_path(real))
		return refuse_skill_change(workspace->spec, real, name, error);
	if (!place.writable)
		return box_fail(error, BOX_READ_ONLY, "only the operator can allow writing",
				"cannot write %s: the profile %s or a mount makes it read-only", name,
				workspace->spec->profile);
	if (!is_skill_path(real) && !box_protect_check_write(workspace->spec, real, error))
		return false;
	if (ends_as_directory(name) || g_str_equal(place.rest, "."))
		return box_fail(error, BOX_NOT_A_FILE, "give the path of a regular file", "%s names a directory", path);
	BOX_AUTO_FD int edited = change->edit ? find(place, name, &st, error) : -1;

	if (change->edit && edited < 0)
		return false;
	g_autofree char *parent = g_path_get_dirname(place.rest);
	g_autofree char *leaf = g_path_get_basename(place.rest);
	struct box_change capped = *change;
	g_auto(BoxQuotaHold) hold = { 0 };
	struct box_quota quota;

	/* What the operator has mounted is outside the cap. */
	if (workspace->spec->disk_mb && (is_skill_path(real) || place.root == locate(workspace, BOX_WORKSPACE).root))
		capped.quota = &quota;
	hold_quota(workspace->spec, real, capped.quota, &hold);
	if (capped.quota && !measure_quota(workspace, real, parent, change->length, &quota, error))
		return false;
	BOX_AUTO_FD int directory = box_make_directories(place.root, parent, 0777, CONFINED);

	if (directory < 0)
		return fail_to_open(name, error);
	return box_change_file(directory, leaf, name, &capped, error) &&
	       (!is_skill_path(real) || box_sync_path_to(directory) ||
		box_fail_errno(error, "cannot write %s to disk", name));
}
