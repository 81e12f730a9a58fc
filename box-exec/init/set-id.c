#include "box-exec/init/set-id.h"

#include "box-exec/init/allocation.h"
#include "box-exec/init/as-root.h"
#include "box-exec/init/bpf.h"
#include "box-exec/init/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* arm64 has no chmod. */
#ifndef SYS_chmod
#define SYS_chmod SYS_fchmod
#endif

/* Later than the headers that box must build with. It has this number on every architecture. */
#define CALL_FCHMODAT2 452
/* From Linux 5.19: once box-init has taken a call, a signal no longer makes the command repeat it. */
#define WAIT_KILLABLE_RECV (1U << 5)

static bool is_root;
static int events = -1;
static int mailbox[2]; /* a command sends its filter's listener into the second */

struct letter {
	char byte;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message;
};

static struct msghdr *prepare_letter(struct letter *letter)
{
	*letter = (struct letter){ .data = { &letter->byte, 1 } };
	letter->message = (struct msghdr){
		.msg_iov = &letter->data,
		.msg_iovlen = 1,
		.msg_control = letter->control,
		.msg_controllen = sizeof(letter->control),
	};
	return &letter->message;
}

/* In the command */

/*
 * box-init's own filter has dealt with other architectures. A listener of the command's own would get these calls
 * first, and could let them through, so it may have none.
 */
static int install_filter(unsigned action, unsigned flags)
{
	enum {
		ONLY_FOR_ROOT = 16
	};
	struct sock_filter instructions[] = {
		/* The calls of box-exec/init/as-root.h. */
		LOAD(nr),
		IF(BPF_JEQ, SYS_chroot, 13, 0),
		IF(BPF_JEQ, SYS_rename, 12, 0),
		IF(BPF_JEQ, SYS_renameat, 11, 0),
		IF(BPF_JEQ, SYS_renameat2, 10, 0),
		IF(BPF_JEQ, SYS_openat, 0, 4),
		LOAD(args[2]),
		IF(BPF_JSET, O_CREAT, 0, 8),
		LOAD(args[3]),
		BPF_STMT(BPF_JMP | BPF_JA, 4),
		IF(BPF_JEQ, SYS_open, 0, 5),
		LOAD(args[1]),
		IF(BPF_JSET, O_CREAT, 0, 3),
		LOAD(args[2]),
		IF(BPF_JSET, S_ISUID | S_ISGID, 0, 1),
		RETURN(action),
		/* Those of every sandbox. */
		LOAD(nr),
		IF(BPF_JEQ, SYS_seccomp, 0, 3),
		LOAD(args[1]),
		IF(BPF_JSET, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 10),
		RETURN(SECCOMP_RET_ERRNO | EBUSY),
		IF(BPF_JEQ, SYS_chmod, 3, 0),
		IF(BPF_JEQ, SYS_fchmod, 2, 0),
		IF(BPF_JEQ, SYS_fchmodat, 3, 0),
		IF(BPF_JEQ, CALL_FCHMODAT2, 2, 5),
		LOAD(args[1]),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		LOAD(args[2]),
		IF(BPF_JSET, S_ISUID | S_ISGID, 0, 1),
		RETURN(action),
		RETURN(SECCOMP_RET_ALLOW),
	};
	size_t skipped = is_root ? 0 : ONLY_FOR_ROOT;
	size_t count = sizeof(instructions) / sizeof(*instructions) - skipped;
	struct sock_filter
		all[SOCKETS_LONGEST_FILTER + ALLOCATION_FILTER_LENGTH + sizeof(instructions) / sizeof(*instructions)];
	unsigned first = sockets_write_filter(all, action);

	first += allocation_write_filter(all + first, action);
	struct sock_fprog filter = { first + count, all };

	memcpy(all + first, instructions + skipped, count * sizeof(*all));
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

static int install_listener(void)
{
	int listener = install_filter(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV);

	return listener >= 0 ? listener : install_filter(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

bool set_id_can_listen(void)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(install_listener() < 0);
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool set_id_confine(void)
{
	struct letter letter;

	if (events < 0)
		return true;
	int listener = install_listener();

	/* A process can have one listener, and a container's engine may have taken that. */
	if (listener < 0)
		return !is_root && install_filter(SECCOMP_RET_ERRNO | EPERM, 0) == 0;
	struct msghdr *message = prepare_letter(&letter);
	struct cmsghdr *header = (struct cmsghdr *)letter.control;

	header->cmsg_len = CMSG_LEN(sizeof(int));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &listener, sizeof(int));
	/* If it does not arrive, nobody listens, and the calls fail. */
	sendmsg(mailbox[1], message, 0);
	return close(listener) == 0;
}

/* In box-init. These functions return a negative errno on failure. */

struct request {
	int directory, flags;
	mode_t mode;
	char path[PATH_MAX];
};

static int read_request(const struct caller *caller, struct request *request)
{
	const struct seccomp_notif *call = &caller->call;
	const __u64 *args = call->data.args;

	if (call->data.nr == SYS_fchmod) {
		*request = (struct request){ (int)args[0], AT_EMPTY_PATH, (mode_t)args[1], "" };
		return request->directory < 0 ? -EBADF : 0;
	}
	if (call->data.nr == SYS_fchmodat || call->data.nr == CALL_FCHMODAT2) {
		int flags = call->data.nr == SYS_fchmodat ? 0 : (int)args[3];

		if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
			return -EINVAL;
		*request = (struct request){ (int)args[0], flags, (mode_t)args[2], "" };
		return caller_read_path(caller, args[1], request->path);
	}
	*request = (struct request){ AT_FDCWD, 0, (mode_t)args[1], "" };
	return caller_read_path(caller, args[0], request->path);
}

/* Whatever the command does to names or memory meanwhile, the descriptor that was checked is the one changed. */
static int change_mode(int target, mode_t mode)
{
	char path[32];
	struct stat st;

	if (fstat(target, &st) < 0 || !(S_ISDIR(st.st_mode) || (is_root && S_ISREG(st.st_mode))))
		return -EPERM;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", target);
	return chmod(path, S_ISDIR(st.st_mode) ? mode : mode & ~(S_ISUID | S_ISGID)) < 0 ? -errno : 0;
}

static int carry_out(const struct caller *caller)
{
	struct request request;
	int result = read_request(caller, &request);
	int target = result < 0 ? result : caller_open(caller, request.directory, request.path, request.flags);

	if (target < 0)
		return target;
	result = caller_waits(caller) ? change_mode(target, request.mode) : -ESRCH;
	close(target);
	return result;
}

static void answer(int listener)
{
	struct caller caller = { .listener = listener };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &caller.call) == 0 && !sockets_serve(&caller) &&
	    !allocation_serve(&caller) && !as_root_serve(&caller))
		caller_answer(&caller, carry_out(&caller));
}

static bool watch(int fd)
{
	return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }) == 0;
}

static void take_listener(void)
{
	struct letter letter;
	struct msghdr *message = prepare_letter(&letter);
	int listener;

	if (recvmsg(mailbox[0], message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0 || !CMSG_FIRSTHDR(message))
		return;
	memcpy(&listener, CMSG_DATA((struct cmsghdr *)letter.control), sizeof(int));
	if (!watch(listener))
		close(listener);
}

/* A new command may still hold a copy of the descriptor, so closing it would not end the watch. */
static void drop_listener(int listener)
{
	epoll_ctl(events, EPOLL_CTL_DEL, listener, NULL);
	close(listener);
}

bool set_id_start(bool root)
{
	is_root = root;
	events = epoll_create1(EPOLL_CLOEXEC);
	return events >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, mailbox) == 0 && watch(mailbox[0]);
}

int set_id_fd(void)
{
	return events;
}

void set_id_serve(void)
{
	struct epoll_event event;

	if (epoll_wait(events, &event, 1, 0) != 1)
		return;
	if (event.data.fd == mailbox[0])
		take_listener();
	else if (event.events & EPOLLIN)
		answer(event.data.fd);
	else if (event.events & EPOLLHUP)
		drop_listener(event.data.fd);
}
