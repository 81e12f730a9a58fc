#include "common/spec/self-confine.h"

#include "common/base/file.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

#define EVERY_FIRST_ACCESS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

/* AddressSanitizer reserves terabytes of addresses. */
#if defined(__SANITIZE_ADDRESS__)
#define CAN_LIMIT_MEMORY false
#elif defined(__has_feature)
#define CAN_LIMIT_MEMORY !__has_feature(address_sanitizer)
#else
#define CAN_LIMIT_MEMORY true
#endif

static bool become(uid_t id)
{
	return setresgid(id, id, id) == 0 && setresuid(id, id, id) == 0;
}

/* A rootless container has only the low ids. */
static bool leave_root(void)
{
	return geteuid() != 0 ||
	       (setgroups(0, NULL) == 0 && (become(BOX_FIRST_UNUSED_ID + getpid()) || become(NOBODY)));
}

static bool lower_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return false;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, most);
	return setrlimit(resource, &limit) == 0;
}

static bool limit_resources(const struct box_confinement *confinement)
{
	bool limits_memory = CAN_LIMIT_MEMORY && confinement->memory_bytes;

	return lower_limit(RLIMIT_CORE, 0) && (!limits_memory || lower_limit(RLIMIT_AS, confinement->memory_bytes)) &&
	       (!confinement->cpu_sec || lower_limit(RLIMIT_CPU, confinement->cpu_sec));
}

static void allow_reading(int ruleset, const char *path)
{
	BOX_AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
	struct landlock_path_beneath_attr rule = { .allowed_access = LANDLOCK_ACCESS_FS_READ_FILE, .parent_fd = fd };

	if (fd >= 0)
		syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static bool hide_files(const char *const *readable)
{
	struct landlock_ruleset_attr rules = { .handled_access_fs = EVERY_FIRST_ACCESS };
	BOX_AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	if (ruleset < 0)
		return true; /* without Landlock, the filter still keeps it from writing files */
	for (; readable && *readable; readable++)
		allow_reading(ruleset, *readable);
	return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

static bool filter_calls(const struct box_confinement *confinement)
{
	const struct box_conditional_call *conditional = confinement->conditional_calls;
	g_auto(GStrv) names = g_strsplit(confinement->calls, " ", -1);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int status = filter ? 0 : -ENOMEM;

	for (char **name = names; status == 0 && *name; name++)
		status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(*name), 0);
	for (size_t i = 0; status == 0 && i < confinement->conditional_count; i++)
		status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, conditional[i].call, 1, conditional[i].condition);
	if (status == 0)
		status = seccomp_load(filter);
	seccomp_release(filter);
	errno = -status;
	return status == 0;
}

bool box_confine(const struct box_confinement *confinement, GError **error)
{
	const char *who = confinement->who;

	if (confinement->leaves_root && !leave_root())
		return box_fail_errno(error, "%s cannot give up being root", who);
	if (!limit_resources(confinement))
		return box_fail_errno(error, "%s cannot limit its resources", who);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return box_fail_errno(error, "%s cannot set no_new_privs", who);
	if (!hide_files(confinement->readable))
		return box_fail_errno(error, "%s cannot give up the host's files", who);
	return filter_calls(confinement) || box_fail_errno(error, "%s cannot install its seccomp filter", who);
}
