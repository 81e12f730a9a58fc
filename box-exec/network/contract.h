/* What the proxy, the keeper, the backends and box-init agree on. It needs no library, for box-init's sake. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* In a container, box-init sends the keeper the proxy's listeners over the socket in this directory. */
#define PROXY_DIRECTORY_INSIDE "/.box-proxy"
#define PROXY_DIRECTORY "proxy" /* the same, in the sandbox's scratch directory */
#define PROXY_SOCKET "socket"

#define PROXY_RESOLVER_SETTINGS "nameserver 127.0.0.1\n"

/*
 * The proxy reads its settings from stdin, as {"allow_hosts": [RULE...], "public": BOOL, "secrets": [{"name", "host",
 * "port", "value", "stand_in"}...], "authorities": PATH or null}. With secrets, its greeting has "authority", in PEM.
 */

enum {
	PROXY_PORT = 3128, /* on the sandbox's loopback */
	PROXY_DNS_PORT = 53,

	/*
	 * The proxy's descriptor, a packet socket. It sends JSON: {"ok": true} or a failure, and then
	 * {"host", "port", "protocol", "allowed", "address"} for each decision, before the command learns of it.
	 * The one message that it receives holds its listeners (box-exec/network/listeners.h).
	 */
	PROXY_REPORTS = 3,
	PROXY_LONGEST_REPORT = 64 << 10, /* the authority names each secret's host */
};

/* Names get addresses in 198.18.0.0/15, which RFC 2544 keeps off the internet. These are in the host's byte order. */
#define PROXY_MADE_UP_FIRST 0xc6120000U
#define PROXY_MADE_UP_COUNT 0x20000U

static inline bool proxy_is_made_up(uint32_t address)
{
	return address - PROXY_MADE_UP_FIRST < PROXY_MADE_UP_COUNT;
}

/* It follows from the name, so that a listener can be bound to it beforehand. Later attempts are for collisions. */
static inline uint32_t proxy_made_up_address(const char *name, unsigned attempt)
{
	uint32_t hash = 0;

	while (*name)
		hash = (hash + (unsigned char)*name++) * 16777619U;
	return PROXY_MADE_UP_FIRST + ((hash ^ hash >> 15) + attempt) % PROXY_MADE_UP_COUNT;
}

/* Once the keeper has shut its end, the proxy has this long to pass on what the sandbox has sent. */
enum {
	PROXY_LAST_BYTES_MS = 2000
};
