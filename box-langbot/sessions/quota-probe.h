/* Tries the caps on blocks and inodes in each place where tenants' files are kept, away from the main loop. */
#pragma once

#include "common/base/error.h"

struct quota_probe;

/* Each is NULL where the caps held, and else has the cause and the fix. */
struct quota_findings {
	GError *workspaces, *skills, *scratch;
};

/* `finished` is called from the main loop, and takes over the errors. The probe is freed after that. */
struct quota_probe *quota_probe_start(void (*finished)(struct quota_findings findings));
/* `finished` is not called. */
void quota_probe_cancel(struct quota_probe *probe);

void quota_findings_clear(struct quota_findings *findings);
