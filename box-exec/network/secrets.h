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

/* A connection to a secret's host, with two sockets that do not block and that stay the caller's. */
struct secret_connection {
	const struct box_endpoint *endpoint;
	int client, server;
	bool is_direct;       /* and not through the host's proxy */
	const GString *early; /* what has been read from the client already */
};

/* Serves it to its end, as HTTP with or without TLS. */
void secrets_carry(const struct secret_connection *connection);
