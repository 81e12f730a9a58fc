#include "box-exec/network/confine.h"

#include "common/spec/self-confine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static const char allowed_calls[] =
	"accept4 brk clock_gettime clock_nanosleep close connect exit exit_group fstat futex getpeername getpid "
	"getrandom getsockname getsockopt gettid gettimeofday lseek madvise mmap mprotect mremap munmap newfstatat "
	"pipe2 poll ppoll pread64 read recvfrom recvmsg restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn "
	"sched_getaffinity sched_yield sendmmsg sendmsg sendto set_robust_list setsockopt shutdown sigaltstack splice "
	"uname write writev";

bool confine_proxy(bool holds_secrets, GError **error)
{
	/* No Unix sockets: they would lead to the keepers, and to the user's other services. */
	const struct box_conditional_call conditional[] = {
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET, 0) },
		{ SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6, 0) },
		{ SCMP_SYS(openat), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY) },
		{ SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, getpid(), 0) },
		{ SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_LE, F_SETFL, 0) },
		{ SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_SETPIPE_SZ, 0) },
		{ SCMP_SYS(prctl), SCMP_A0(SCMP_CMP_EQ, PR_SET_DUMPABLE, 0) },
	};
	/* The resolver reads its settings at each use, and loads its modules at the first. */
	g_autofree char *settings = realpath("/etc/resolv.conf", NULL);
	g_autofree char *settings_directory = settings ? g_path_get_dirname(settings) : NULL;
	const struct box_confinement confinement = {
		.who = "the proxy",
		.leaves_root = true,
		.readable =
			(const char *[]){ "/etc", "/usr", "/lib", "/lib64", "/nix/store", settings_directory, NULL },
		.calls = allowed_calls,
		.conditional_calls = conditional,
		.conditional_count = G_N_ELEMENTS(conditional),
	};

	if (!box_confine(&confinement, error))
		return false;
	/* A core that is piped to a program heeds no limit. This comes last, because a change of user undoes it. */
	return !holds_secrets || prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0 ||
	       box_fail_errno(error, "the proxy cannot keep its memory out of core dumps");
}
