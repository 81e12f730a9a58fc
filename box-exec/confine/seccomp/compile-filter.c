/*
 * Prints the seccomp filter for an architecture as C initialisers.
 *
 * libseccomp supplies the call numbers. Its own filters test each call singly, and every start would wait while the
 * kernel compiles that; testing runs of neighbouring calls takes a third of the instructions.
 */
#include "box-exec/confine/seccomp/allowed.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The constants used here are the same on x86-64 and arm64; O_DIRECTORY, a part of O_TMPFILE, is not. */
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define SET_ID (S_ISUID | S_ISGID)

/* Every argument that is checked is at most 32 bits wide to the kernel, which ignores the upper half too. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_ARGUMENT(n) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + (n) * sizeof(__u64))
#define IF_EQUAL(value, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip_if_so, skip_if_not)
#define IF_AT_LEAST(value, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, value, skip_if_so, skip_if_not)
#define IF_ANY_BIT(mask, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, mask, skip_if_so, skip_if_not)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE(cause) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (cause))
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

#define INSTRUCTIONS(...) (struct sock_filter[]){ __VA_ARGS__ }, COUNT(((struct sock_filter[]){ __VA_ARGS__ }))
#define PRINT(...) print(INSTRUCTIONS(__VA_ARGS__))
/* Decides one call by the instructions given, each path of which must end in ALLOW or REFUSE. */
#define DECIDE(call, ...) decide(call, INSTRUCTIONS(__VA_ARGS__))

#define X32_CALL_BIT 0x40000000

/* In the order of the filter's last instructions. */
enum verdict {
	UNLISTED,
	ALLOWED,
	FORBIDDEN,
};

static uint32_t architecture;
static enum verdict verdicts[1024]; /* by call number */

static void print(const struct sock_filter *instructions, size_t count)
{
	for (const struct sock_filter *at = instructions; at < instructions + count; at++)
		printf("{ 0x%02x, %u, %u, 0x%08x },\n", at->code, at->jt, at->jf, at->k);
}

/* Negative for a call that only other architectures have. */
static int number(const char *name)
{
	int call = seccomp_syscall_resolve_name_arch(architecture, name);

	if (call == __NR_SCMP_ERROR)
		errx(1, "libseccomp does not know the system call %s", name);
	return call;
}

static void decide(int call, const struct sock_filter *body, size_t length)
{
	if (call < 0)
		return;
	PRINT(IF_EQUAL(call, 0, length));
	print(body, length);
}

static void refuse_bits(int call, int argument, uint32_t bits)
{
	DECIDE(call, LOAD_ARGUMENT(argument), IF_ANY_BIT(bits, 0, 1), REFUSE(EPERM), ALLOW);
}

/* The mode follows the flags, and may be rubbish unless a file is being created. */
static void refuse_set_id_on_creation(int call, int flags)
{
	DECIDE(call, LOAD_ARGUMENT(flags), IF_ANY_BIT(CREATING, 0, 3), LOAD_ARGUMENT(flags + 1),
	       IF_ANY_BIT(SET_ID, 0, 1), REFUSE(EPERM), ALLOW);
}

/* Other families reach past a network namespace (vsock), or load little-used parts of the kernel. */
static void refuse_odd_sockets(int call)
{
	DECIDE(call, LOAD_ARGUMENT(0), IF_EQUAL(AF_UNIX, 6, 0), IF_EQUAL(AF_INET, 5, 0), IF_EQUAL(AF_INET6, 4, 0),
	       IF_EQUAL(AF_NETLINK, 0, 2), LOAD_ARGUMENT(2), IF_EQUAL(NETLINK_ROUTE, 1, 0), REFUSE(EAFNOSUPPORT),
	       ALLOW);
}

static void print_exceptions(void)
{
	/* Typing into a terminal. */
	DECIDE(number("ioctl"), LOAD_ARGUMENT(1), IF_EQUAL(TIOCSTI, 1, 0), IF_EQUAL(TIOCLINUX, 0, 1), REFUSE(EPERM),
	       ALLOW);

	/* nosuid holds only inside: on the host, such a file would run as its owner. mkdir drops these bits itself. */
	refuse_set_id_on_creation(number("openat"), 2);
	refuse_set_id_on_creation(number("open"), 1);
	refuse_bits(number("creat"), 1, SET_ID);
	refuse_bits(number("mknod"), 1, SET_ID);
	refuse_bits(number("mknodat"), 2, SET_ID);
	refuse_bits(number("chmod"), 1, SET_ID);
	refuse_bits(number("fchmod"), 1, SET_ID);
	refuse_bits(number("fchmodat"), 2, SET_ID);
	refuse_bits(CALL_FCHMODAT2, 2, SET_ID);

	refuse_bits(number("clone"), 0, CLONE_NEWUSER);
	refuse_bits(number("unshare"), 0, CLONE_NEWUSER);
	refuse_odd_sockets(number("socket"));
	refuse_odd_sockets(number("socketpair"));
}

static void note_list(const char *list, enum verdict verdict)
{
	char *names = strdup(list), *rest = names;

	if (!names)
		err(1, "strdup");
	for (const char *name; (name = strsep(&rest, " "));)
		if (number(name) >= 0)
			verdicts[number(name)] = verdict;
	free(names);
}

/* One test for each run of calls with the same verdict, from the lowest up. What is above them all is unlisted. */
static void print_runs(void)
{
	size_t ends[COUNT(verdicts)], count = 0;

	for (size_t call = 1; call < COUNT(verdicts); call++)
		if (verdicts[call] != verdicts[call - 1])
			ends[count++] = call;
	if (count + FORBIDDEN > UINT8_MAX)
		errx(1, "too many runs of calls for one jump to skip");
	for (size_t i = 0; i < count; i++)
		PRINT(IF_AT_LEAST(ends[i], 0, count - 1 - i + verdicts[ends[i] - 1]));
	PRINT([UNLISTED] = REFUSE(ENOSYS), [ALLOWED] = ALLOW, [FORBIDDEN] = REFUSE(EPERM));
}

int main(int argc, char **argv)
{
	architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
	if (architecture != SCMP_ARCH_X86_64 && architecture != SCMP_ARCH_AARCH64)
		errx(2, "usage: compile-filter x86_64|aarch64");
	note_list(allowed_calls, ALLOWED);
	note_list(forbidden_calls, FORBIDDEN);
	for (size_t i = 0; i < COUNT(allowed_numbers); i++)
		verdicts[allowed_numbers[i]] = ALLOWED;

	/* i386, 32-bit Arm and x32 number their calls differently. -1 is how a tracer cancels a call. */
	PRINT(LOAD(arch), IF_EQUAL(architecture, 1, 0), KILL);
	PRINT(LOAD(nr), IF_AT_LEAST(X32_CALL_BIT, 0, 2), IF_EQUAL(UINT32_MAX, 1, 0), KILL);
	print_exceptions();
	print_runs();
	if (fflush(stdout) != 0)
		err(1, "cannot print the filter");
	return 0;
}
