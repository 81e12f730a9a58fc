/*
 * The system calls of a sandbox, as words. Any other fails with ENOSYS, which makes programs fall back as they would on
 * an older kernel. Among those are io_uring, which would bypass this filter, and clone3 and openat2, whose arguments
 * it cannot read. A name that an architecture lacks is passed over.
 */
#pragma once

static const char allowed_calls[] =
	/* descriptors */
	"read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup dup2 "
	"dup3 fcntl flock ioctl pipe pipe2 sendfile splice tee vmsplice copy_file_range fsync fdatasync sync syncfs "
	"sync_file_range fallocate fadvise64 readahead ftruncate memfd_create "
	/* files */
	"open openat creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents "
	"getdents64 getcwd chdir fchdir mkdir mkdirat rmdir mknod mknodat rename renameat renameat2 link linkat unlink "
	"unlinkat symlink symlinkat readlink readlinkat truncate chmod fchmod fchmodat chown fchown lchown fchownat "
	"umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr "
	"llistxattr flistxattr removexattr lremovexattr fremovexattr "
	/* waiting */
	"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd "
	"eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch io_setup io_destroy io_submit "
	"io_cancel io_getevents io_pgetevents futex set_robust_list get_robust_list restart_syscall pause "
	/* memory */
	"brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall membarrier "
	"pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind "
	/* processes; debuggers and sanitizers trace, and box-init is closed to them */
	"clone fork vfork execve execveat exit exit_group wait4 waitid unshare getpid getppid gettid getpgid getpgrp "
	"setpgid getsid setsid set_tid_address rseq prctl arch_prctl personality pidfd_open ptrace process_vm_readv "
	"process_vm_writev getrlimit setrlimit prlimit64 getrusage times "
	/* scheduling */
	"getpriority setpriority ioprio_get ioprio_set getcpu sched_yield sched_getaffinity sched_setaffinity "
	"sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr sched_setattr "
	"sched_get_priority_max sched_get_priority_min sched_rr_get_interval "
	/* credentials, and a program's own further confinement */
	"getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid "
	"setregid setresgid setfsgid setgroups capget capset seccomp landlock_create_ruleset landlock_add_rule "
	"landlock_restrict_self "
	/* signals */
	"kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend "
	"rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 "
	/* time and the machine */
	"time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer "
	"timer_create timer_delete timer_gettime timer_settime timer_getoverrun timerfd_create timerfd_gettime "
	"timerfd_settime uname sysinfo getrandom "
	/* sockets */
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
	"sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg "
	/* System V and POSIX IPC */
	"shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink "
	"mq_timedsend mq_timedreceive mq_notify mq_getsetattr";

/* Calls that every kernel has, for which EPERM is the answer that programs understand. */
static const char forbidden_calls[] = "mount umount2 pivot_root chroot setns sethostname setdomainname reboot syslog "
				      "settimeofday clock_settime add_key request_key keyctl bpf userfaultfd "
				      "perf_event_open";

/* With a writable root these succeed and do nothing, since the sandbox has only one user and one group. */
static const char pretended_calls[] = "chown fchown lchown fchownat setuid setreuid setresuid setgid setregid "
				      "setresgid setgroups capset";

/* Allowed calls that libseccomp 2.5.3 has no name for. Calls this new have one number on every architecture. */
enum {
	CALL_FUTEX_WAITV = 449,
	CALL_FCHMODAT2 = 452,
	CALL_MAP_SHADOW_STACK = 453,
	CALL_FUTEX_WAKE = 454,
	CALL_FUTEX_WAIT = 455,
	CALL_FUTEX_REQUEUE = 456,
	CALL_MSEAL = 462,
};

static const int allowed_numbers[] = {
	CALL_FUTEX_WAITV,   CALL_FCHMODAT2, CALL_MAP_SHADOW_STACK, CALL_FUTEX_WAKE, CALL_FUTEX_WAIT,
	CALL_FUTEX_REQUEUE, CALL_MSEAL,
};
