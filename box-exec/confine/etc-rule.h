/* The rule for what a sandbox sees of the host's /etc. docs/security.md states it for users. */
#pragma once

#include <glib.h>

/* The files (box-exec/confine/file-list.h). Adds to `stamps` every path that the answer depends on. */
GPtrArray *etc_rule_select(GString *stamps);
