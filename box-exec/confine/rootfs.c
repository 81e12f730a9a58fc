#include "box-exec/confine/rootfs.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/diagnose.h"
#include "box-exec/confine/etc-cache.h"
#include "box-exec/confine/etc-rule.h"
#include "box-exec/confine/fd-passing.h"
#include "box-exec/confine/file-list.h"
#include "box-exec/confine/image-root.h"
#include "box-exec/confine/limit-files.h"
#include "box-exec/confine/toolchains.h"
#include "box-exec/confine/view.h"
#include "box-exec/confine/writable-root.h"
#include "box-exec/limits/limits.h"
#include "common/base/file.h"
#include "common/base/program.h"
#include "common/spec/host-path.h"
#include "common/spec/mount.h"
#include "common/spec/secrets.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

struct planned_mount {
	struct box_mount *mount;
	bool own; /* one that every sandbox has, rather than one that the user named */
	int tree;
	bool toolchain;
	bool hides; /* it is only there to cover its target */
};

struct rootfs {
	const struct sandbox *sandbox;
	const struct box_spec *spec;
	const struct identity *identity;
	GArray *mounts;     /* of struct planned_mount, in the order of attaching */
	GPtrArray *etc;     /* the files of the sandbox's own /etc; NULL if it has the shared one, or an image's */
	bool has_cgroup;    /* of v2 */
	json_t *toolchains; /* may be NULL */
	char *init_path;
	int init;
	int image;   /* see image_root_open; -1 without an image */
	int changes; /* see writable_root_open; -1 without such a root */
	int root;    /* in the child, once it has begun */
};

static void plan_mount(struct rootfs *rootfs, const char *source, const char *target, bool writable, bool own)
{
	struct planned_mount planned = { box_mount_new(source, target, writable), own, .tree = -1 };

	g_array_append_val(rootfs->mounts, planned);
}

static void plan_own_directory(struct rootfs *rootfs, const struct sandbox *sandbox, const char *name,
			       const char *target, bool writable)
{
	g_autofree char *path = g_build_filename(sandbox->scratch_path, name, NULL);

	plan_mount(rootfs, path, target, writable, true);
}

static int depth(const struct planned_mount *planned)
{
	int slashes = 0;

	/* /tmp and $HOME come first, so that their mount points are never made in a directory of the user's. */
	if (planned->own)
		return 0;
	for (const char *at = planned->mount->target; *at; at++)
		slashes += *at == '/';
	return slashes;
}

static int compare_depth(const void *one, const void *other)
{
	return depth(one) - depth(other);
}

static bool needs_own_etc(const struct box_spec *spec)
{
	for (guint i = 0; i < spec->mounts->len; i++)
		if (box_path_beneath(((const struct box_mount *)spec->mounts->pdata[i])->target, "/etc"))
			return true;
	return !spec->read_only_root || box_path_beneath(spec->workspace_target, "/etc");
}

static void plan_etc_files(struct rootfs *rootfs, int *unchecked)
{
	g_autofree char *shared = etc_cache_get(rootfs->spec->private_path, unchecked);
	g_autoptr(GString) stamps = g_string_new(NULL);

	if (shared && !needs_own_etc(rootfs->spec)) {
		plan_mount(rootfs, shared, "/etc", false, true);
		return;
	}
	rootfs->etc = shared ? file_list_read(AT_FDCWD, shared) : NULL;
	if (!rootfs->etc)
		rootfs->etc = etc_rule_select(stamps);
}

/* The certificates and the alternatives are hundreds of symlinks, and copying them would slow a first start. */
static void plan_etc(struct rootfs *rootfs, int *unchecked)
{
	g_autoptr(GPtrArray) view = view_list_etc(true);

	plan_etc_files(rootfs, unchecked);
	for (guint i = 0; i < view->len; i++) {
		const struct view_entry *entry = view->pdata[i];

		if (entry->kind == VIEW_DIRECTORY)
			plan_mount(rootfs, entry->value, entry->path, false, true);
	}
}

static void plan_toolchains(struct rootfs *rootfs, const struct sandbox *sandbox)
{
	rootfs->toolchains = toolchains_begin(sandbox);
	g_autoptr(GPtrArray) mounts = toolchains_list_mounts(rootfs->toolchains);

	while (mounts->len > 0) {
		struct planned_mount planned = { g_ptr_array_steal_index(mounts, 0), .tree = -1, .toolchain = true };

		g_array_append_val(rootfs->mounts, planned);
	}
}

/* box's data may be in a place such as /usr/src/app, and holds every tenant's checkpoints. */
static void hide_private_data(struct rootfs *rootfs, const struct sandbox *sandbox)
{
	g_autofree char *private = box_resolve_existing(sandbox->spec->private_path);
	const char *const *shown = box_system_paths;

	while (*shown && !box_path_beneath(private, *shown))
		shown++;
	if (!*shown || sandbox->image)
		return;
	mkdirat(sandbox->scratch, "empty", 0755); /* without it the mount fails */
	plan_own_directory(rootfs, sandbox, "empty", private, false);
	g_array_index(rootfs->mounts, struct planned_mount, rootfs->mounts->len - 1).hides = true;
}

static void plan_mounts(struct rootfs *rootfs, const struct sandbox *sandbox)
{
	const struct box_spec *spec = sandbox->spec;

	if (spec->network_mode == BOX_NETWORK_ON && g_file_test(VIEW_RESOLVER, G_FILE_TEST_IS_REGULAR))
		plan_mount(rootfs, VIEW_RESOLVER, VIEW_RESOLVER, false, true);
	plan_own_directory(rootfs, sandbox, "tmp", "/tmp", true);
	/* Were it a symlink into /tmp, a mount of the user's at either would cover or break the other. */
	plan_own_directory(rootfs, sandbox, "var-tmp", "/var/tmp", true);
	plan_own_directory(rootfs, sandbox, "home", BOX_HOME, true);
	hide_private_data(rootfs, sandbox);
	if (spec->secrets)
		plan_own_directory(rootfs, sandbox, BOX_TRUST_DIRECTORY, BOX_TRUST_DIRECTORY_INSIDE, false);
	if (spec->workspace)
		plan_mount(rootfs, spec->workspace, spec->workspace_target, spec->workspace_writable, false);
	else
		plan_own_directory(rootfs, sandbox, "workspace", spec->workspace_target, spec->workspace_writable);
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		/* skill_mounts_refresh mounts these, once the sandbox is up. */
		if (!box_spec_skill_path(spec, mount->target) && !box_host_path_has_twin(spec, mount->target))
			plan_mount(rootfs, mount->source, mount->target, mount->writable, false);
	}
	plan_toolchains(rootfs, sandbox);
	g_array_sort(rootfs->mounts, compare_depth);
}

static int open_own_tree(const char *path, bool writable, GError **error)
{
	int tree = mount_tree_open(AT_FDCWD, path, writable ? TREE_WRITABLE : TREE_READ_ONLY);

	if (tree < 0)
		box_fail_errno(error, "cannot make a bind mount of %s", path);
	return tree;
}

static bool open_trees(struct rootfs *rootfs, GError **error)
{
	for (guint i = 0; i < rootfs->mounts->len; i++) {
		struct planned_mount *planned = &g_array_index(rootfs->mounts, struct planned_mount, i);

		if (planned->own)
			planned->tree = open_own_tree(planned->mount->source, planned->mount->writable, error);
		else if (planned->toolchain)
			planned->tree = toolchains_open(planned->mount, rootfs->identity, error);
		else
			planned->tree = mount_tree_open_mount(planned->mount, rootfs->identity, error);
		if (planned->tree < 0)
			return false;
	}
	rootfs->init = open_own_tree(rootfs->init_path, false, error);
	return rootfs->init >= 0;
}

static bool open_image(struct rootfs *rootfs, GError **error)
{
	if (!rootfs->sandbox->image || rootfs->image >= 0)
		return true;
	rootfs->image = image_root_open(rootfs->sandbox, rootfs->identity, error);
	if (rootfs->image < 0 || !rootfs->identity->root_inside)
		return rootfs->image >= 0;
	rootfs->changes = writable_root_open(rootfs->sandbox, error);
	return rootfs->changes >= 0;
}

static void clear_planned_mount(void *data)
{
	struct planned_mount *planned = data;

	box_mount_free(planned->mount);
	box_close_fd(&planned->tree);
}

struct rootfs *rootfs_plan(const struct sandbox *sandbox, const struct identity *identity, int *unchecked_etc,
			   GError **error)
{
	g_autoptr(Rootfs) rootfs = g_new(struct rootfs, 1);

	*rootfs = (struct rootfs){
		.sandbox = sandbox,
		.spec = sandbox->spec,
		.identity = identity,
		.mounts = g_array_new(FALSE, FALSE, sizeof(struct planned_mount)),
		.has_cgroup = limits_cgroup_fd(sandbox->limits) >= 0,
		.init_path = box_program_path("box-init"),
		.init = -1,
		.image = -1,
		.changes = -1,
		.root = -1,
	};
	g_array_set_clear_func(rootfs->mounts, clear_planned_mount);
	if (!rootfs->init_path) {
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "build or install box again",
			 "cannot find the program box-init");
		return NULL;
	}
	if (!sandbox->image)
		plan_etc(rootfs, unchecked_etc);
	plan_mounts(rootfs, sandbox);
	/* The root comes before all else, so native's child inherits this tree rather than wait for it. */
	return !identity->from_root || open_image(rootfs, error) ? g_steal_pointer(&rootfs) : NULL;
}

bool rootfs_open_as_root(struct rootfs *rootfs, GError **error)
{
	return !rootfs->identity->from_root || open_trees(rootfs, error);
}

bool rootfs_hand_over(struct rootfs *rootfs, int stream, GError **error)
{
	g_autoptr(GArray) trees = g_array_new(FALSE, FALSE, sizeof(int));

	if (!rootfs->identity->from_root)
		return true;
	if (!open_trees(rootfs, error))
		return false;
	for (guint i = 0; i < rootfs->mounts->len; i++)
		g_array_append_val(trees, g_array_index(rootfs->mounts, struct planned_mount, i).tree);
	g_array_append_val(trees, rootfs->init);
	return fds_send(stream, trees, error);
}

static bool take_trees(struct rootfs *rootfs, int stream, GError **error)
{
	if (!rootfs->identity->from_root)
		return true;
	g_autoptr(GArray) trees = fds_receive(stream, error);

	if (!trees)
		return false;
	for (guint i = 0; i < rootfs->mounts->len; i++)
		g_array_index(rootfs->mounts, struct planned_mount, i).tree = g_array_index(trees, int, i);
	rootfs->init = g_array_index(trees, int, rootfs->mounts->len);
	return true;
}

const char *rootfs_init_path(const struct rootfs *rootfs)
{
	return rootfs->init_path;
}

int rootfs_init_tree(const struct rootfs *rootfs)
{
	return rootfs->init;
}

bool rootfs_open_as_user(struct rootfs *rootfs, GError **error)
{
	return rootfs->identity->from_root || (open_image(rootfs, error) && open_trees(rootfs, error));
}

void rootfs_free(struct rootfs *rootfs)
{
	g_array_unref(rootfs->mounts);
	g_clear_pointer(&rootfs->etc, g_ptr_array_unref);
	json_decref(rootfs->toolchains);
	free(rootfs->init_path);
	box_close_fd(&rootfs->init);
	box_close_fd(&rootfs->image);
	box_close_fd(&rootfs->changes);
	box_close_fd(&rootfs->root);
	g_free(rootfs);
}

/*
 * While the new root is built it is the working directory, and lies on top of the old one. So a relative path names
 * something inside, and an absolute path still names the host's.
 */
static bool mount_new_root(struct rootfs *rootfs, GError **error)
{
	g_autofree char *size = view_root_size(rootfs->spec->memory_mb);

	if (rootfs->sandbox->image) {
		if (open_image(rootfs, error))
			rootfs->root = image_root_mount(rootfs->sandbox, rootfs->image, rootfs->changes, size, error);
		return rootfs->root >= 0;
	}
	rootfs->root = mount_tree_new_tmpfs(size);
	return (rootfs->root >= 0 && mount_tree_move(rootfs->root, AT_FDCWD, "/") && fchdir(rootfs->root) == 0) ||
	       box_fail_errno(error, "cannot mount the sandbox's root");
}

/* Cheaper than a detached tree. Until the first command, nobody can use the mount before it has its attributes. */
static bool bind_path(const char *source, const char *target, uint64_t attributes)
{
	struct mount_attr wanted = { .attr_set = attributes, .propagation = MS_PRIVATE };

	return syscall(SYS_mount, source, target, NULL, MS_BIND | MS_REC, NULL) == 0 &&
	       syscall(SYS_mount_setattr, AT_FDCWD, target, AT_RECURSIVE, &wanted, sizeof(wanted)) == 0;
}

static bool create_entry(const struct view_entry *entry)
{
	const char *path = entry->path + 1;

	switch (entry->kind) {
	case VIEW_DIRECTORY:
		return mkdir(path, 0755) == 0 && bind_path(entry->value, path, TREE_READ_ONLY);
	case VIEW_FILE:
		return mknod(path, S_IFREG | 0644, 0) == 0 && bind_path(entry->value, path, TREE_READ_ONLY);
	case VIEW_DEVICE:
		return mknod(path, S_IFREG | 0644, 0) == 0 && bind_path(entry->value, path, TREE_DEVICE);
	case VIEW_SYMLINK:
		return symlink(entry->value, path) == 0;
	case VIEW_TEXT:
		break;
	}
	return false;
}

/* nsjail leaves submounts as they were. */
static bool complete_entry(const struct view_entry *entry)
{
	return entry->kind != VIEW_DIRECTORY || mount_tree_restrict(entry->path, TREE_READ_ONLY);
}

static bool write_own_etc(const struct rootfs *rootfs, GError **error)
{
	return !rootfs->etc || file_list_write(rootfs->etc, AT_FDCWD, "etc") ||
	       box_fail_errno(error, "cannot put /etc in the sandbox");
}

static bool apply_view(const struct rootfs *rootfs, bool (*apply)(const struct view_entry *), GError **error)
{
	g_autoptr(GPtrArray) view = view_list(!rootfs->sandbox->image);

	for (guint i = 0; i < view->len; i++) {
		const struct view_entry *entry = view->pdata[i];

		if (apply(entry))
			continue;
		g_autofree char *parent = g_path_get_dirname(entry->path + 1);

		if (errno != ENOENT || g_mkdir_with_parents(parent, 0755) < 0 || !apply(entry))
			return box_fail_errno(error, "cannot put %s in the sandbox", entry->path);
	}
	return true;
}

static bool mount_fresh(const char *type, const char *path, unsigned long flags, const char *options)
{
	return mkdir(path, 0755) == 0 && syscall(SYS_mount, type, path, type, MS_NOSUID | flags, options) == 0;
}

static bool mount_dev(const struct box_spec *spec, GError **error)
{
	g_autofree char *size = view_shm_size(spec->memory_mb);
	g_autofree char *options = g_strconcat("mode=1777,size=", size, NULL);

	if (!mount_fresh("tmpfs", "dev/shm", MS_NODEV, options))
		return box_fail_errno(error, "cannot mount /dev/shm");
	if (!mount_fresh("devpts", "dev/pts", MS_NOEXEC, VIEW_PTS_OPTIONS))
		return box_fail_errno(error, "cannot mount /dev/pts");
	return true;
}

static bool mount_proc(GError **error)
{
	return mount_fresh("proc", "proc", MS_NODEV | MS_NOEXEC, NULL) ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, COVERED_PROC_HINT, "cannot mount /proc: %s", g_strerror(errno));
}

static bool protect_proc(const struct rootfs *rootfs, GError **error)
{
	static const char *const controls[] = { "proc/sys", "proc/sysrq-trigger", "proc/irq", "proc/bus" };

	/* A nested user namespace would give a command capabilities, and with them much more of the kernel. */
	if (!box_write_at(AT_FDCWD, "proc/sys/user/max_user_namespaces", "0"))
		return box_fail_errno(error, "cannot forbid nested user namespaces");
	for (size_t i = 0; i < G_N_ELEMENTS(controls); i++)
		if (!bind_path(controls[i], controls[i], TREE_READ_ONLY) && errno != ENOENT)
			return box_fail_errno(error, "cannot make /%s read-only", controls[i]);
	/* The files of a process that is not dumpable belong to user 0. */
	if (rootfs->identity->root_inside && !bind_path("proc/1", "proc/1", TREE_READ_ONLY))
		return box_fail_errno(error, "cannot make /proc/1 read-only");
	/* It lists the keys that the user has on the host. */
	if (!bind_path("/dev/null", "proc/keys", TREE_DEVICE) && errno != ENOENT)
		return box_fail_errno(error, "cannot hide /proc/keys");
	return true;
}

/* This comes before any mount of the user's, so the link is made in none of them. */
static bool link_host_path(const struct box_spec *spec, int root, GError **error)
{
	return !box_host_path(spec) || box_host_path_link(spec, root, spec->workspace, error);
}

/*
 * An image's symlink can lead elsewhere once something is mounted on its way. A read-only mount would then miss the
 * part of a writable one that it is to cover.
 */
static bool check_places(const struct rootfs *rootfs, int root, GError **error)
{
	for (guint i = 0; rootfs->sandbox->image && i < rootfs->mounts->len; i++) {
		const struct planned_mount *planned = &g_array_index(rootfs->mounts, struct planned_mount, i);

		if (!planned->own && !mount_tree_check_place(planned->tree, root, planned->mount, error))
			return false;
	}
	return true;
}

static bool is_out_of_reach(int root, const char *path)
{
	BOX_AUTO_FD int fd = openat(root, path + 1, O_PATH | O_CLOEXEC);

	return fd < 0 && errno == EACCES;
}

/* The last step, which nsjail cannot take: it has no id-mapped mounts, and follows symlinks out of the new root. */
static bool attach_trees(const struct rootfs *rootfs, int root, GError **error)
{
	bool linked = false;

	for (guint i = 0; i < rootfs->mounts->len; i++) {
		const struct planned_mount *planned = &g_array_index(rootfs->mounts, struct planned_mount, i);

		if (planned->hides && is_out_of_reach(root, planned->mount->target))
			continue;
		if (!planned->own && !linked) {
			linked = true;
			if (!link_host_path(rootfs->spec, root, error))
				return false;
		}
		if (!mount_tree_attach(planned->tree, root, planned->mount, error))
			return false;
	}
	if (!check_places(rootfs, root, error) || !toolchains_write(rootfs->toolchains, root, error))
		return false;
	if (rootfs->spec->read_only_root && !mount_tree_seal(root))
		return box_fail_errno(error, "cannot make the sandbox's root read-only");
	return true;
}

/* Parked on any file of the old root, it is detached along with that and costs no grace period of its own. */
static bool park_init(const struct rootfs *rootfs, GError **error)
{
	return mount_tree_move(rootfs->init, AT_FDCWD, "/dev/null") ||
	       box_fail_errno(error, "cannot mount %s", rootfs->init_path);
}

/* Every process that has the old root gets the new one. */
static bool leave_old_root(GError **error)
{
	if (syscall(SYS_pivot_root, ".", ".") < 0)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "run box outside any chroot or initramfs",
				"cannot change to the sandbox's root: %s", g_strerror(errno));
	if (!mount_tree_detach(".") || chdir("/") < 0)
		return box_fail_errno(error, "cannot detach the host's root");
	return true;
}

static bool build_root(struct rootfs *rootfs, GError **error)
{
	return mount_new_root(rootfs, error) && apply_view(rootfs, create_entry, error) &&
	       mount_dev(rootfs->spec, error);
}

bool rootfs_begin(struct rootfs *rootfs, GError **error)
{
	if (syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return box_fail_errno(error, "cannot make the sandbox's mounts private");
	return build_root(rootfs, error) && write_own_etc(rootfs, error) && mount_proc(error) &&
	       protect_proc(rootfs, error);
}

int rootfs_enter(struct rootfs *rootfs, int stream, GError **error)
{
	bool entered = limit_files_mount(rootfs->spec, rootfs->has_cgroup, error) &&
		       rootfs_open_as_user(rootfs, error) && take_trees(rootfs, stream, error) &&
		       attach_trees(rootfs, rootfs->root, error) && park_init(rootfs, error) && leave_old_root(error);

	return entered ? rootfs->init : -1;
}

/* A visitor is outside the jail's PID namespace, and so cannot mount that one's /proc anew. */
static bool carry_over_proc(GError **error)
{
	return (mkdir("proc", 0755) == 0 && bind_path("/proc", "proc", TREE_WRITABLE)) ||
	       box_fail_errno(error, "cannot put /proc in the image");
}

bool rootfs_complete(struct rootfs *rootfs, int root, GError **error)
{
	bool has_image = rootfs->sandbox->image != NULL;

	/* Only in a cgroup namespace that the jail's user namespace owns can cgroups be mounted. */
	if (unshare(CLONE_NEWCGROUP) < 0)
		return box_fail_errno(error, "cannot create a cgroup namespace");
	bool begun = has_image ? build_root(rootfs, error) && carry_over_proc(error)
			       : apply_view(rootfs, complete_entry, error) && write_own_etc(rootfs, error);

	return begun && protect_proc(rootfs, error) && limit_files_mount(rootfs->spec, false, error) &&
	       attach_trees(rootfs, has_image ? rootfs->root : root, error) && (!has_image || leave_old_root(error));
}
