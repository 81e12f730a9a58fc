#include "box-exec/confine/landlock.h"

#include "common/base/file.h"

#include <linux/landlock.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Landlock's scopes came with Linux 6.12, later than the headers that box must build with. */
#define FIRST_ABI_WITH_SCOPES 6
#define SCOPE_ABSTRACT_UNIX_SOCKET 1

struct scoped_ruleset {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

bool landlock_can_scope_sockets(void)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >= FIRST_ABI_WITH_SCOPES;
}

/* Abstract sockets, such as X11's, belong to the network namespace and not to the file system. */
bool landlock_scope_sockets(GError **error)
{
	struct scoped_ruleset rules = { .scoped = SCOPE_ABSTRACT_UNIX_SOCKET };

	if (!landlock_can_scope_sockets())
		return true;
	BOX_AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	if (ruleset < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return box_fail_errno(error, "cannot shut out the host's abstract sockets");
	return true;
}
