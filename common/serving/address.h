/* The addresses that a server listens on. A host is an IPv4 or IPv6 address, or "localhost": never a name in DNS. */
#pragma once

#include "common/base/error.h"

bool box_check_host(const char *host, GError **error);
bool box_is_loopback(const char *host);

/* Whether the HOST[:PORT] of a URL or a Host header has such a host. */
bool box_authority_needs_no_dns(const char *authority);

/* A listening socket that does not block, or -1. A *port of 0 becomes the one that was chosen. */
int box_listen_tcp(const char *host, int *port, GError **error);
