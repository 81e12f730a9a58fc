/*
 * Has the kernel deliver to a sandbox's own sockets the TCP that is addressed to other machines. Nothing else gets a
 * route, so UDP fails at once. The caller is in the sandbox's network namespace, with CAP_NET_ADMIN there.
 * It uses libc alone, for box-init's sake. Each function returns false with errno set.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/*
 * Sends all of it to a transparent listener on the loopback's `port`. It leaves a descriptor open, since closing that
 * soon afterwards would wait for the kernel's RCU.
 */
bool divert_all(int port, bool with_ipv6);

/* Without nftables: routes one port, of one address or of any, to a transparent listener that is bound to just that. */
bool divert_place(const struct sockaddr_in *place);
