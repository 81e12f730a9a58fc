/* Which addresses are this machine's. The kernel is asked each time, since they come and go. */
#pragma once

#include "common/settings/hosts.h"

/* Call it before the proxy is confined. */
bool machine_open(GError **error);

/* Also true if the kernel does not say. Any thread may call it. */
bool machine_has(const struct box_endpoint *address);
