/* Who is at the other end of a loopback connection. A sandbox with the network on shares the host's loopback. */
#pragma once

#include "common/base/error.h"

/* Succeeds only if the peer of this TCP socket is known to be root, or this user outside any sandbox. */
bool peer_check_trusted(int fd, GError **error);
