/* Landlock's scope for abstract sockets. */
#pragma once

#include "common/base/error.h"

/* Whether this kernel can keep the host's abstract sockets from a sandbox that shares its network. */
bool landlock_can_scope_sockets(void);

/* Does so for this process and its descendants, if the kernel can. It needs CAP_SYS_ADMIN or no_new_privs. */
bool landlock_scope_sockets(GError **error);
