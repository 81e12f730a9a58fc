/* One end of a connection, with or without TLS, on a socket that does not block. */
#pragma once

#include "common/settings/hosts.h"

#include <gnutls/gnutls.h>
#include <poll.h>

typedef struct peer {
	int fd;
	gnutls_session_t tls;
	GString *early; /* read from the socket before it was known to be TLS */
	GString *in;    /* received, and not yet taken */
	bool ended;     /* it sends no more */
	bool deaf;      /* it takes no more */
	gnutls_typed_vdata_st expected[2];
} Peer;

struct peer peer_on(int fd);
void peer_clear(struct peer *peer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Peer, peer_clear)

/* These wait for the handshake. What the client has sent already is its start. */
bool peer_accept_tls(struct peer *client, gnutls_certificate_credentials_t certificate);
bool peer_connect_tls(struct peer *server, const struct box_endpoint *endpoint,
		      gnutls_certificate_credentials_t authorities, GError **error);

/* These do not wait, and return whether anything changed. Nothing is received until all of `in` has been taken. */
bool peer_receive(struct peer *peer);
bool peer_send(struct peer *peer, GString *out);

/* What to wait for when neither has done anything. */
struct pollfd peer_want(const struct peer *peer, bool has_output);
