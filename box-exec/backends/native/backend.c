/* The native backend: the keeper's side of a sandbox made of Linux namespaces. */
#include "box-exec/backends/backend.h"
#include "box-exec/backends/native/enter.h"
#include "box-exec/confine/child-error.h"
#include "box-exec/confine/diagnose.h"
#include "box-exec/confine/etc-cache.h"
#include "box-exec/confine/fd-passing.h"
#include "box-exec/confine/live-mounts.h"
#include "box-exec/confine/namespaces.h"
#include "box-exec/confine/proxy-listener.h"
#include "box-exec/confine/skill-mounts.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS)

/* Like fork. Seccomp filters commonly refuse clone3, so it is only tried for the cgroup that it can start a child in.
 */
static pid_t clone_into_namespaces(int cgroup, bool *in_cgroup)
{
	struct clone_args arguments = {
		.flags = FIRST_NAMESPACES | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = cgroup,
	};
	pid_t pid = cgroup < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	*in_cgroup = cgroup < 0 || pid >= 0;
	return pid >= 0 ? pid : (pid_t)syscall(SYS_clone, FIRST_NAMESPACES | SIGCHLD, NULL, NULL, NULL, NULL);
}

static bool move_to_cgroup(const struct sandbox *sandbox, GError **error)
{
	g_autofree char *pid = g_strdup_printf("%d", sandbox->pid);

	if (!box_write_at(limits_cgroup_fd(sandbox->limits), "cgroup.procs", pid))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "run box in a cgroup that is delegated to this user",
				"cannot move the sandbox into its cgroup: %s", g_strerror(errno));
	return true;
}

static bool map_ids(const struct sandbox *sandbox, GError **error)
{
	g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(int));

	return identity_map(namespaces_identity(sandbox), sandbox->pid, error) &&
	       fds_send(sandbox->stream, none, error);
}

static bool equip(const struct sandbox *sandbox, struct rootfs *rootfs, GError **error)
{
	g_autoptr(GArray) entrances = g_array_new(FALSE, FALSE, sizeof(int));

	return limits_admit(sandbox->limits, sandbox->pid, entrances, error) &&
	       fds_send(sandbox->stream, entrances, error) && rootfs_hand_over(rootfs, sandbox->stream, error);
}

/* Sets *report to the pipe on which the child would tell of a failure. */
static bool launch(struct sandbox *sandbox, struct rootfs *rootfs, int *report, GError **error)
{
	int ends[2];
	bool in_cgroup;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return box_fail_errno(error, "cannot make the sandbox's stream");
	sandbox->stream = ends[0];
	BOX_AUTO_FD int child_stream = ends[1];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return box_fail_errno(error, "cannot make a pipe");
	*report = ends[0];
	BOX_AUTO_FD int child_report = ends[1];
	pid_t pid = clone_into_namespaces(limits_cgroup_fd(sandbox->limits), &in_cgroup);

	if (pid < 0)
		return box_fail_errno(error, "cannot create the user, PID and mount namespaces");
	if (pid == 0) {
		GError *failure = NULL;

		close(sandbox->stream);
		enter_sandbox(sandbox, namespaces_identity(sandbox), rootfs, child_stream, &failure);
		child_error_exit(child_report, failure);
	}
	sandbox->pid = pid;
	return (in_cgroup || move_to_cgroup(sandbox, error)) && map_ids(sandbox, error);
}

/* The keeper's steps fail if the child has failed first, and then only the child knows why. */
static void prefer_child_error(const struct sandbox *sandbox, int report, GError **error)
{
	GError *cause = NULL;

	kill(sandbox->pid, SIGKILL);
	if (child_error_read(report, &cause))
		return;
	g_clear_error(error);
	g_propagate_error(error, cause);
}

/* The child starts as early as it can, and makes its network and the view while the keeper does the rest. */
static bool native_start(struct sandbox *sandbox, GError **error)
{
	if (!namespaces_begin(sandbox, error))
		return false;
	int etc = -1;
	g_autoptr(Rootfs) rootfs =
		rootfs_plan(sandbox, namespaces_identity(sandbox), sandbox->setback ? NULL : &etc, error);
	BOX_AUTO_FD int report = -1;

	if (!rootfs || !launch(sandbox, rootfs, &report, error))
		return diagnose(error);
	if (!namespaces_make_directories(sandbox, error))
		return false;
	bool equipped = equip(sandbox, rootfs, error);

	/* From here the keeper would only wait for the child. */
	if (etc >= 0 && !etc_cache_is_fresh(etc)) {
		close(etc);
		return box_fail(&sandbox->setback, BOX_FAILED, NULL, "the cache of /etc is out of date");
	}
	if (!equipped)
		prefer_child_error(sandbox, report, error);
	if (!equipped || !child_error_read(report, error))
		return diagnose(error);
	return namespaces_hold(sandbox, error) && namespaces_finish(sandbox, error) &&
	       skill_mounts_refresh(sandbox, error);
}

/* The end of PID 1 ends every process in its namespace, and it cannot be reaped before they are gone. */
static void native_stop(struct sandbox *sandbox)
{
	if (sandbox->pid > 0) {
		kill(sandbox->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(sandbox->pid, NULL, 0));
		sandbox->pid = 0;
	}
	namespaces_free(sandbox);
}

const struct backend native_backend = {
	.name = "native",
	.start = native_start,
	.add_mount = live_mounts_add,
	.listen_for_proxy = listeners_from_namespace,
	.prepare = live_mounts_refresh,
	.describe = namespaces_describe,
	.stop = native_stop,
};
