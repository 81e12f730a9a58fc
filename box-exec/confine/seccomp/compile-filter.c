/*
 * Prints the seccomp filters for an architecture as C arrays.
 *
 * libseccomp supplies the call numbers. Its own filters test each call singly, and every start would wait while the
 * kernel compiles that and tries it on every call. A binary search among runs of neighbouring calls is short and quick.
 */
#include "box-exec/confine/seccomp/allowed.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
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
/* The command's own, later filter takes such a call to box-init. Without that one it fails. */
#define DELEGATE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

#define INSTRUCTIONS(...) (struct sock_filter[]){ __VA_ARGS__ }, COUNT(((struct sock_filter[]){ __VA_ARGS__ }))
#define PRINT(...) print(INSTRUCTIONS(__VA_ARGS__))
/* Decides one call by the instructions given, each path of which must end in ALLOW or REFUSE. */
#define DECIDE(call, ...) decide(call, add_rule(INSTRUCTIONS(__VA_ARGS__)))

#define X32_CALL_BIT 0x40000000

/* The filter ends with the rules, to which the search jumps. A rule is known by its offset here. */
static struct sock_filter rules[UINT8_MAX];
static size_t rules_length;

/* Neighbouring calls with the same rule. */
struct run {
	size_t first_call, rule;
};

static uint32_t architecture;
static size_t rule_of[1024]; /* by call number; the last stands for all above it too */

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

/* Instructions that are there already are shared. */
static size_t add_rule(const struct sock_filter *body, size_t length)
{
	for (size_t rule = 0; rule + length <= rules_length; rule++)
		if (memcmp(rules + rule, body, length * sizeof(*body)) == 0)
			return rule;
	if (rules_length + length > COUNT(rules))
		errx(1, "too many rules");
	memcpy(rules + rules_length, body, length * sizeof(*body));
	rules_length += length;
	return rules_length - length;
}

static void decide(int call, size_t rule)
{
	if (call >= (int)COUNT(rule_of) - 1)
		errx(1, "the call number %d is too high", call);
	if (call >= 0)
		rule_of[call] = rule;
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

static void decide_by_arguments(void)
{
	/*
	 * Typing into a terminal, and taking a file out of its quota's project, which the kernel allows where there is
	 * no user namespace. Programs are used to file systems that have no attributes.
	 */
	DECIDE(number("ioctl"), LOAD_ARGUMENT(1), IF_EQUAL(TIOCSTI, 1, 0), IF_EQUAL(TIOCLINUX, 0, 1), REFUSE(EPERM),
	       IF_EQUAL(FS_IOC_FSSETXATTR, 1, 0), IF_EQUAL(FS_IOC_SETFLAGS, 0, 1), REFUSE(EOPNOTSUPP), ALLOW);

	/* nosuid holds only inside: on the host, such a file would run as its owner. mkdir drops these bits itself. */
	refuse_set_id_on_creation(number("openat"), 2);
	refuse_set_id_on_creation(number("open"), 1);
	refuse_bits(number("creat"), 1, SET_ID);
	refuse_bits(number("mknod"), 1, SET_ID);
	refuse_bits(number("mknodat"), 2, SET_ID);
	/* box-init must be able to chmod a directory, so each command gets a filter for that: box-exec/init/set-id.h.
	 */

	refuse_bits(number("clone"), 0, CLONE_NEWUSER);
	refuse_bits(number("unshare"), 0, CLONE_NEWUSER);
	refuse_odd_sockets(number("socket"));
	refuse_odd_sockets(number("socketpair"));
}

static void decide_list(const char *list, size_t rule)
{
	char *names = strdup(list), *rest = names;

	if (!names)
		err(1, "strdup");
	for (const char *name; (name = strsep(&rest, " "));)
		decide(number(name), rule);
	free(names);
}

static uint8_t jump(size_t distance)
{
	if (distance > UINT8_MAX)
		errx(1, "too many runs of calls for one jump to skip");
	return (uint8_t)distance;
}

/* Telling `count` runs apart takes one test fewer. `later` more tests lie between these and the rules. */
static void print_search(const struct run *runs, size_t count, size_t later)
{
	if (count < 2)
		return;
	size_t lower = count / 2, upper = count - lower, to_rules = count - 2 + later;

	PRINT(IF_AT_LEAST(runs[lower].first_call, jump(upper > 1 ? lower - 1 : to_rules + runs[lower].rule),
			  jump(lower > 1 ? 0 : to_rules + runs[0].rule)));
	print_search(runs, lower, upper - 1 + later);
	print_search(runs + lower, upper, later);
}

static void print_decisions(void)
{
	struct run runs[COUNT(rule_of)];
	size_t count = 0;

	for (size_t call = 0; call < COUNT(rule_of); call++)
		if (call == 0 || rule_of[call] != rule_of[call - 1])
			runs[count++] = (struct run){ call, rule_of[call] };
	print_search(runs, count, 0);
	print(rules, rules_length);
}

static void delegate_set_id_on_creation(int call, int flags)
{
	DECIDE(call, LOAD_ARGUMENT(flags), IF_ANY_BIT(CREATING, 0, 3), LOAD_ARGUMENT(flags + 1),
	       IF_ANY_BIT(SET_ID, 0, 1), DELEGATE, ALLOW);
}

/* See box-exec/init/as-root.h. */
static void decide_for_root(void)
{
	decide_list(pretended_calls, add_rule(INSTRUCTIONS(REFUSE(0))));
	delegate_set_id_on_creation(number("openat"), 2);
	delegate_set_id_on_creation(number("open"), 1);
	DECIDE(number("chroot"), DELEGATE);
}

static void print_filter(const char *name)
{
	printf("static const struct sock_filter %s[] = {\n", name);
	/* i386, 32-bit Arm and x32 number their calls differently. -1 is how a tracer cancels a call. */
	PRINT(LOAD(arch), IF_EQUAL(architecture, 1, 0), KILL);
	PRINT(LOAD(nr), IF_AT_LEAST(X32_CALL_BIT, 0, 2), IF_EQUAL(UINT32_MAX, 1, 0), KILL);
	print_decisions();
	puts("};");
}

int main(int argc, char **argv)
{
	architecture = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
	if (architecture != SCMP_ARCH_X86_64 && architecture != SCMP_ARCH_AARCH64)
		errx(2, "usage: compile-filter x86_64|aarch64");
	/* The first rule is that of every call which is given no other. */
	add_rule(INSTRUCTIONS(REFUSE(ENOSYS)));
	decide_list(allowed_calls, add_rule(INSTRUCTIONS(ALLOW)));
	decide_list(forbidden_calls, add_rule(INSTRUCTIONS(REFUSE(EPERM))));
	for (size_t i = 0; i < COUNT(allowed_numbers); i++)
		DECIDE(allowed_numbers[i], ALLOW);
	decide_by_arguments();
	print_filter("usual_filter");
	decide_for_root();
	print_filter("root_filter");
	if (fflush(stdout) != 0)
		err(1, "cannot print the filter");
	return 0;
}
