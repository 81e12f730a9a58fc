#include "box-exec/init/confine.h"

#include "box-exec/init/set-id.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "filter.inc"

const char *confine(bool root)
{
	struct sock_fprog filter = {
		.len = (root ? sizeof(root_filter) : sizeof(usual_filter)) / sizeof(struct sock_filter),
		.filter = (struct sock_filter *)(root ? root_filter : usual_filter),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return "cannot set no_new_privs";
	/* Commands have the same user id, so they could otherwise trace box-init or open its stream through /proc. */
	if (prctl(PR_SET_DUMPABLE, 0L) < 0)
		return "cannot make box-init undumpable";
	if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter) < 0)
		return "cannot install the seccomp filter";
	return set_id_start(root) ? NULL : "cannot listen for changes of mode";
}
