#include "box-exec/backends/native/enter.h"

#include "box-exec/backends/native/network-namespace.h"
#include "box-exec/confine/fd-passing.h"
#include "box-exec/confine/landlock.h"
#include "box-exec/confine/view.h"
#include "box-exec/limits/limits.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool leave_other_namespaces(GError **error)
{
	if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return box_fail_errno(error, "cannot create the IPC and UTS namespaces");
	if (sethostname(VIEW_NAME, strlen(VIEW_NAME)) < 0)
		return box_fail_errno(error, "cannot set the sandbox's host name");
	return true;
}

/* Even a failure waits: the maps of a process that has exited cannot be written, which would hide the cause. */
static bool await_id_maps(int stream, GError **error)
{
	g_autoptr(GArray) none = fds_receive(stream, error);

	return none != NULL;
}

/* A cgroup namespace is rooted where its maker is, so it comes after the limits. */
static bool enter_cgroups(int stream, GError **error)
{
	g_autoptr(GArray) entrances = fds_receive(stream, error);

	return entrances && limits_enter(entrances, error) &&
	       (unshare(CLONE_NEWCGROUP) == 0 || box_fail_errno(error, "cannot create the cgroup namespace"));
}

/* A change of user clears the parent-death signal, so this comes after. */
static bool leave_keeper(GError **error)
{
	sigset_t none;

	sigemptyset(&none);
	umask(022);
	if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return box_fail_errno(error, "cannot give the sandbox a session of its own");
	return true;
}

/* After exec the namespace's root has what is in this set, and any other user has nothing. */
static bool empty_bounding_set(bool root, GError **error)
{
	for (int capability = 0; (root && capability == CAP_DAC_OVERRIDE) || prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	return errno == EINVAL || box_fail_errno(error, "cannot drop capabilities");
}

static bool keep_only_stream(int stream, GError **error)
{
	BOX_AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || dup2(stream, STDIN_FILENO) < 0 || dup2(stream, STDOUT_FILENO) < 0 ||
	    dup2(null, STDERR_FILENO) < 0 || syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return box_fail_errno(error, "cannot give box-init its descriptors");
	return true;
}

bool enter_sandbox(const struct sandbox *sandbox, const struct identity *identity, struct rootfs *rootfs, int stream,
		   GError **error)
{
	g_auto(GStrv) environment = view_environment(sandbox->image, identity->root_inside);
	char *arguments[] = { "box-init", identity->root_inside ? "--root" : NULL, NULL };
	bool network = sandbox->spec->network_mode == BOX_NETWORK_ON;
	bool has_left = leave_other_namespaces(error);

	if (!await_id_maps(stream, has_left ? error : NULL) || !has_left || !identity_assume(identity, error) ||
	    !leave_keeper(error) || !rootfs_begin(rootfs, error))
		return false;
	/* The keeper is nearly done by now. Any earlier, the helper would take its core or this one. */
	pid_t network_helper = network ? -1 : network_namespace_prepare();
	int init = enter_cgroups(stream, error) ? rootfs_enter(rootfs, stream, error) : -1;

	if (init < 0 || !(network ? landlock_scope_sockets(error) : network_namespace_enter(network_helper, error)) ||
	    !empty_bounding_set(identity->root_inside, error) || !keep_only_stream(stream, error))
		return false;
	syscall(SYS_execveat, init, "", arguments, environment, AT_EMPTY_PATH);
	return box_fail(error, BOX_BACKEND_UNAVAILABLE,
			"box-init needs mode 755, on a file system that allows programs", "cannot run box-init: %s",
			g_strerror(errno));
}
