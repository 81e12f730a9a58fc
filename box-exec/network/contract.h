/* What the proxy, the keeper, the backends and box-init agree on. It needs no library, for box-init's sake. */
#pragma once

/* Where there is this directory in a sandbox, box-init forwards PROXY_PORT to the socket in it. */
#define PROXY_DIRECTORY_INSIDE "/.box-proxy"
#define PROXY_DIRECTORY "proxy" /* the same, in the sandbox's scratch directory */
#define PROXY_SOCKET "socket"

/*
 * The proxy reads its settings from stdin, as {"allow_hosts": [RULE...], "public": BOOL, "secrets": [{"name", "host",
 * "port", "value", "stand_in"}...], "authorities": PATH or null}. With secrets, its greeting has "authority", in PEM.
 */

enum {
	PROXY_PORT = 3128, /* on the sandbox's loopback */
	PROXY_MOST_CONNECTIONS = 128,

	/*
	 * The proxy's descriptors. On the first, a packet socket, it sends JSON: {"ok": true} or a failure, and then
	 * {"host", "port", "protocol", "allowed", "address"} for each decision, before the command learns of it.
	 */
	PROXY_REPORTS = 3,
	PROXY_LISTENER = 4,
	PROXY_LONGEST_REPORT = 64 << 10, /* the authority names each secret's host */
};
