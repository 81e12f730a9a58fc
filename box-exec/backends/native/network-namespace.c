#include "box-exec/backends/native/network-namespace.h"

#include "common/base/file.h"

#include <errno.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* AddressSanitizer keeps a thread's frames in a store that the helper and its caller would use at once. */
#define RUNS_IN_HELPER __attribute__((no_sanitize("address")))

/* The helper's result: a socket in its namespace. */
static int prepared = -1;

/* Returns a socket in this process's namespace, or -1. */
RUNS_IN_HELPER static int raise_loopback(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
	int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return control >= 0 && ioctl(control, SIOCSIFFLAGS, &loopback) == 0 ? control : -1;
}

/* It shares the caller's memory, errno included, so it only makes system calls and cannot say why one failed. */
RUNS_IN_HELPER static int run_helper(void *unused G_GNUC_UNUSED)
{
	if (unshare(CLONE_NEWNET) == 0)
		prepared = raise_loopback();
	return 0;
}

pid_t network_namespace_prepare(void)
{
	static _Alignas(16) char stack[16384];

	return clone(run_helper, stack + sizeof(stack), CLONE_VM | CLONE_FILES, NULL);
}

static bool join_prepared(void)
{
	BOX_AUTO_FD int namespace = prepared < 0 ? -1 : ioctl(prepared, SIOCGSKNS);

	return namespace >= 0 && setns(namespace, CLONE_NEWNET) == 0;
}

bool network_namespace_enter(pid_t helper, GError **error)
{
	if (helper > 0 && TEMP_FAILURE_RETRY(waitpid(helper, NULL, __WALL)) < 0)
		return box_fail_errno(error, "cannot wait for the network namespace");
	if (join_prepared())
		return true;
	if (unshare(CLONE_NEWNET) < 0)
		return box_fail_errno(error, "cannot create a network namespace");
	return raise_loopback() >= 0 || box_fail_errno(error, "cannot bring up the sandbox's loopback interface");
}
