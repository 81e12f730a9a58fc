#include "box-exec/confine/namespaces.h"

#include "box-exec/confine/child-error.h"
#include "box-exec/confine/image.h"
#include "box-exec/confine/landlock.h"
#include "box-exec/confine/writable-root.h"
#include "box-exec/limits/limits.h"
#include "common/base/file.h"
#include "common/spec/secrets.h"
#include "common/spec/writable-root.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool make_own_directory(const struct sandbox *sandbox, const char *name, GError **error)
{
	const struct identity *identity = namespaces_identity(sandbox);

	if (mkdirat(sandbox->scratch, name, 0700) < 0)
		return box_fail_errno(error, "cannot make the directory %s/%s", sandbox->scratch_path, name);
	if (identity->from_root && fchownat(sandbox->scratch, name, identity->uid, identity->gid, 0) < 0)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "give root CAP_CHOWN, or run box as an ordinary user",
				"cannot give %s/%s to the sandbox's user: %s", sandbox->scratch_path, name,
				g_strerror(errno));
	return true;
}

/*
 * The keeper's children may word an error after they have changed to the image's root. The C library would then take
 * its list of converters, and their code, from there, unless it has read the host's.
 */
static void load_host_converters(void)
{
	iconv_t converter = iconv_open("UTF-8", "ASCII");

	if ((intptr_t)converter != -1)
		iconv_close(converter);
}

bool namespaces_begin(struct sandbox *sandbox, GError **error)
{
	struct namespaces *namespaces = sandbox->state = g_new0(struct namespaces, 1);

	namespaces->init = -1;
	namespaces->toolchains = json_object();
	if (!identity_choose(sandbox->spec->workspace, &namespaces->identity, error) || !image_obtain(sandbox, error))
		return false;
	if (sandbox->image)
		load_host_converters();
	namespaces->identity.root_inside = sandbox->image && !sandbox->spec->read_only_root;
	if (namespaces->identity.root_inside && !make_own_directory(sandbox, BOX_ROOT_DIRECTORY, error))
		return false;
	sandbox->limits = limits_new(sandbox->spec, sandbox->id, sandbox->scratch, error);
	return sandbox->limits != NULL;
}

bool namespaces_make_directories(const struct sandbox *sandbox, GError **error)
{
	return make_own_directory(sandbox, "tmp", error) && make_own_directory(sandbox, "var-tmp", error) &&
	       make_own_directory(sandbox, "home", error) &&
	       (!sandbox->spec->secrets || make_own_directory(sandbox, BOX_TRUST_DIRECTORY, error)) &&
	       (sandbox->spec->workspace || make_own_directory(sandbox, "workspace", error));
}

bool namespaces_hold(struct sandbox *sandbox, GError **error)
{
	struct namespaces *namespaces = sandbox->state;

	namespaces->init = (int)syscall(SYS_pidfd_open, sandbox->pid, 0);
	return namespaces->init >= 0 || box_fail_errno(error, "cannot keep hold of box-init");
}

/*
 * Taking the mounts down waits for other CPUs. With the namespace held open, that falls to the keeper's exit and
 * not to box-init's, which a client waits for.
 */
static void pin_mount_namespace(pid_t init)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/mnt", init);

	open(path, O_RDONLY | O_CLOEXEC);
}

bool namespaces_finish(struct sandbox *sandbox, GError **error)
{
	pin_mount_namespace(sandbox->pid);
	return (!namespaces_identity(sandbox)->root_inside || writable_root_write_facts(sandbox, error)) &&
	       limits_watch(sandbox->limits, sandbox->pid, error);
}

void namespaces_free(struct sandbox *sandbox)
{
	struct namespaces *namespaces = sandbox->state;

	box_close_fd(&namespaces->init);
	json_decref(namespaces->toolchains);
	g_clear_pointer(&sandbox->state, g_free);
}

const struct identity *namespaces_identity(const struct sandbox *sandbox)
{
	const struct namespaces *namespaces = sandbox->state;

	return &namespaces->identity;
}

/* Runs in a child of the keeper. That stays outside the sandbox's PID namespace, where no command can reach it. */
static bool visit_as_child(const struct sandbox *sandbox, const struct visit *visit, void *user, GError **error)
{
	const struct namespaces *namespaces = sandbox->state;
	const struct identity *identity = &namespaces->identity;
	int init = namespaces->init;

	/* An ordinary user may copy the host's mounts only in a mount namespace where that user has capabilities. */
	if (!identity->from_root && (setns(init, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0))
		return box_fail_errno(error, "cannot join the sandbox's user namespace");
	if (!visit->outside(sandbox, user, error))
		return false;
	if (setns(init, identity->from_root ? CLONE_NEWUSER | CLONE_NEWNS : CLONE_NEWNS) < 0)
		return box_fail_errno(error, "cannot join the sandbox's mount namespace");
	BOX_AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return box_fail_errno(error, "cannot open the sandbox's root");
	umask(022);
	return identity_assume(identity, error) && visit->inside(sandbox, root, user, error);
}

bool namespaces_visit(const struct sandbox *sandbox, const struct visit *visit, void *user, GError **error)
{
	int ends[2], status = -1;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return box_fail_errno(error, "cannot make a pipe");
	BOX_AUTO_FD int report = ends[0];
	BOX_AUTO_FD int child_report = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return box_fail_errno(error, "cannot start a process to add a mount");
	if (pid == 0) {
		GError *failure = NULL;

		visit_as_child(sandbox, visit, user, &failure);
		child_error_exit(child_report, failure);
	}
	box_close_fd(&child_report);
	bool silent = child_error_read(report, error);

	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (silent && status != 0)
		return box_fail(error, BOX_BAD_MOUNT, NULL, "cannot add a mount: the process doing it was killed");
	return silent;
}

void namespaces_describe(const struct sandbox *sandbox, json_t *description)
{
	json_object_set_new(description, "isolated", json_true());
	limits_describe(sandbox->limits, description);
	if (sandbox->image && sandbox->setback)
		json_array_append_new(json_object_get(description, "warnings"),
				      json_pack("{ss+ ss}", "problem", NO_OVERLAY_PROBLEM, sandbox->setback->message,
						"fix", box_error_hint(sandbox->setback)));
	if (sandbox->spec->network_mode == BOX_NETWORK_ON && !landlock_can_scope_sockets())
		json_array_append_new(
			json_object_get(description, "warnings"),
			json_pack("{ss ss}", "problem",
				  "with the network on, commands can reach the host's abstract sockets", "fix",
				  "use Linux 6.12 or later with Landlock enabled, or turn the network off"));
}
