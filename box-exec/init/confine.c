#include "box-exec/init/confine.h"

#include "box-exec/init/set-id.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

static const struct sock_filter instructions[] = {
#include "filter.inc"
};

const char *confine(void)
{
	struct sock_fprog filter = {
		.len = sizeof(instructions) / sizeof(*instructions),
		.filter = (struct sock_filter *)instructions,
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return "cannot set no_new_privs";
	/* Commands have the same user id, so they could otherwise trace box-init or open its stream through /proc. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0)
		return "cannot make box-init undumpable";
	if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) < 0)
		return "cannot install the seccomp filter";
	return set_id_start() ? NULL : "cannot listen for changes of mode";
}
