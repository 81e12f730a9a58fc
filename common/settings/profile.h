/* LangBot's profiles: named sets of limits, some of which nothing may override. */
#pragma once

#include <stdbool.h>

/* What a limit may be set to. The kernel takes no CPU quota under 1 ms in 100 ms, and no more processes than this. */
#define BOX_MIN_CPUS 0.01
enum {
	BOX_MAX_CPUS = 4096,
	BOX_MIN_MEMORY_MB = 32,
	BOX_MAX_MEMORY_MB = 16 * 1024 * 1024,
	BOX_MAX_PIDS = 4 * 1024 * 1024,
};

/* From the narrowest to the widest. */
enum box_network {
	BOX_NETWORK_OFF,
	BOX_NETWORK_LIST,   /* only the hosts of an allow-list */
	BOX_NETWORK_PUBLIC, /* the internet, and the hosts of a list besides */
	BOX_NETWORK_ON,     /* this machine's own */
};

struct box_profile {
	const char *name;
	enum box_network network_mode;
	bool workspace_writable, read_only_root;
	bool locked; /* the three above win over any flag or request */
	double cpus;
	int memory_mb, pids;
	int max_timeout_sec; /* for an agent's commands */
};

/* NULL for an unknown name. */
const struct box_profile *box_profile_find(const char *name);

/* "default, offline_readonly, ...", for a message. Release it with g_free. */
char *box_profile_names(void);
