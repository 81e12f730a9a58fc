/*
 * What the gateway does for --secret. box-exec-tls links secrets/ behind this, and box-exec-proxy links no-secrets.c,
 * so that only a sandbox with a secret waits for a TLS library to load.
 */
#pragma once

#include "common/base/json.h"
#include "common/settings/hosts.h"

/* Takes "secrets" and "authorities", and adds "authority" to the greeting. Call it before confinement. */
bool secrets_load(const json_t *settings, json_t *greeting, GError **error);

bool secrets_concern(const struct box_endpoint *endpoint);

struct secret_route {
	const struct box_endpoint *endpoint;
	bool is_direct;        /* and not through the host's proxy */
	const char *for_proxy; /* where that proxy takes requests, and is no tunnel: its header lines. Else NULL. */
};

/*
 * Serves a connection to a secret's host, as HTTP with or without TLS. The sockets do not block, and stay the caller's.
 * `early` is what has been read from the client already.
 */
void secrets_carry(const struct secret_route *route, int client_fd, int server_fd, const GString *early);
