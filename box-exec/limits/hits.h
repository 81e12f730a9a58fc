#pragma once

#include <glib.h>

/* How often each limit has been hit since the sandbox started. */
struct limit_hits {
	guint64 memory, pids;
};
