/* How a helper that parses a stranger's bytes gives up all that it does not need. Its program links libseccomp. */
#pragma once

#include "common/base/error.h"

#include <seccomp.h>

struct box_conditional_call {
	int call;
	struct scmp_arg_cmp condition;
};

struct box_confinement {
	const char *who; /* for messages */
	bool leaves_root;
	/* Where the kernel has Landlock, it may read only beneath these. Ends with NULL, and may be NULL. */
	const char *const *readable;
	/* Names, parted by spaces. Any other call fails with ENOSYS, which the C library takes as a sign to do without.
	 */
	const char *calls;
	const struct box_conditional_call *conditional_calls;
	size_t conditional_count;
	guint64 memory_bytes, cpu_sec; /* 0: no limit */
};

/* Call it before starting a thread. After a failure the process must end without reading its input. */
bool box_confine(const struct box_confinement *confinement, GError **error);
