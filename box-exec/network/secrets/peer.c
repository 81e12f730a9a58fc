#include "box-exec/network/secrets/peer.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <sys/socket.h>

#define PRIORITIES "-VERS-TLS1.0:-VERS-TLS1.1"

enum {
	LONGEST_RECORD = 16 << 10,
	HANDSHAKE_PATIENCE_MS = 30000,
};

struct peer peer_on(int fd)
{
	return (struct peer){ .fd = fd, .early = g_string_new(NULL), .in = g_string_new(NULL) };
}

void peer_clear(struct peer *peer)
{
	g_clear_pointer(&peer->tls, gnutls_deinit);
	g_string_free(peer->early, TRUE);
	g_string_free(peer->in, TRUE);
}

static ssize_t pull(gnutls_transport_ptr_t user, void *bytes, size_t room)
{
	struct peer *peer = user;
	size_t length = MIN(room, peer->early->len);

	if (length == 0)
		return recv(peer->fd, bytes, room, 0);
	memcpy(bytes, peer->early->str, length);
	g_string_erase(peer->early, 0, (gssize)length);
	return (ssize_t)length;
}

static int begin_tls(struct peer *peer, unsigned role, gnutls_certificate_credentials_t credentials)
{
	static const gnutls_datum_t protocol = { (unsigned char *)"http/1.1", sizeof("http/1.1") - 1 };
	int status = gnutls_init(&peer->tls, role | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS);

	if (status < 0)
		return status;
	gnutls_transport_set_ptr2(peer->tls, peer, GINT_TO_POINTER(peer->fd));
	gnutls_transport_set_pull_function(peer->tls, pull);
	gnutls_handshake_set_timeout(peer->tls, 0);
	status = gnutls_set_default_priority_append(peer->tls, PRIORITIES, NULL, 0);
	if (status >= 0)
		status = gnutls_alpn_set_protocols(peer->tls, &protocol, 1, 0);
	return status < 0 ? status : gnutls_credentials_set(peer->tls, GNUTLS_CRD_CERTIFICATE, credentials);
}

static int shake_hands(struct peer *peer)
{
	gint64 deadline = g_get_monotonic_time() / 1000 + HANDSHAKE_PATIENCE_MS;
	int status;

	while ((status = gnutls_handshake(peer->tls)) < 0 && !gnutls_error_is_fatal(status)) {
		struct pollfd wanted = { peer->fd, gnutls_record_get_direction(peer->tls) ? POLLOUT : POLLIN, 0 };
		gint64 left = deadline - g_get_monotonic_time() / 1000;

		if (left <= 0 || (peer->early->len == 0 && poll(&wanted, 1, (int)left) <= 0))
			return GNUTLS_E_TIMEDOUT;
	}
	if (status < 0)
		gnutls_alert_send_appropriate(peer->tls, status);
	return status;
}

bool peer_accept_tls(struct peer *client, gnutls_certificate_credentials_t certificate)
{
	g_string_append_len(client->early, client->in->str, (gssize)client->in->len);
	g_string_truncate(client->in, 0);
	return begin_tls(client, GNUTLS_SERVER, certificate) >= 0 && shake_hands(client) >= 0;
}

static bool explain(const struct peer *server, const char *host, int status, GError **error)
{
	gnutls_datum_t why;

	if (status != GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ||
	    gnutls_certificate_verification_status_print(gnutls_session_get_verify_cert_status(server->tls),
							 GNUTLS_CRT_X509, &why, 0) < 0)
		return box_fail(error, BOX_FAILED, NULL, "no TLS with %s: %s", host, gnutls_strerror(status));
	box_fail(error, BOX_FAILED, NULL,
		 "cannot verify the certificate of %s: %s SSL_CERT_FILE in box's own environment names whom it trusts.",
		 host, g_strchomp((char *)why.data));
	gnutls_free(why.data);
	return false;
}

bool peer_connect_tls(struct peer *server, const struct box_endpoint *endpoint,
		      gnutls_certificate_credentials_t authorities, GError **error)
{
	const char *host = endpoint->host;
	int status = begin_tls(server, GNUTLS_CLIENT, authorities);

	/* GnuTLS takes an address for a host name too, and keeps these pointers. */
	server->expected[0] = (gnutls_typed_vdata_st){ GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)host, 0 };
	server->expected[1] =
		(gnutls_typed_vdata_st){ GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0 };
	if (status >= 0 && !endpoint->is_address)
		status = gnutls_server_name_set(server->tls, GNUTLS_NAME_DNS, host, strlen(host));
	if (status >= 0) {
		gnutls_session_set_verify_cert2(server->tls, server->expected, G_N_ELEMENTS(server->expected), 0);
		status = shake_hands(server);
	}
	server->ended = server->deaf = status < 0;
	return status >= 0 || explain(server, host, status, error);
}

static bool must_wait(const struct peer *peer, ssize_t result)
{
	return peer->tls ? result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED : result < 0 && errno == EAGAIN;
}

bool peer_receive(struct peer *peer)
{
	if (peer->ended || peer->in->len > 0)
		return false;
	char *room = g_string_set_size(peer->in, LONGEST_RECORD)->str;
	ssize_t got = peer->tls ? gnutls_record_recv(peer->tls, room, LONGEST_RECORD)
				: recv(peer->fd, room, LONGEST_RECORD, 0);
	bool waits = must_wait(peer, got);

	g_string_truncate(peer->in, MAX(got, 0));
	peer->ended = got <= 0 && !waits;
	return !waits;
}

/* A server that has stopped listening may still have an answer on its way, so its bytes are just dropped. */
bool peer_send(struct peer *peer, GString *out)
{
	ssize_t sent = -1;

	if (out->len == 0)
		return false;
	if (!peer->deaf) {
		sent = peer->tls ? gnutls_record_send(peer->tls, out->str, out->len)
				 : send(peer->fd, out->str, out->len, 0);
		if (must_wait(peer, sent))
			return false;
	}
	peer->deaf = sent < 0;
	g_string_erase(out, 0, peer->deaf ? -1 : sent);
	return true;
}

struct pollfd peer_want(const struct peer *peer, bool has_output)
{
	short events = (short)((peer->ended || peer->in->len > 0 ? 0 : POLLIN) | (has_output ? POLLOUT : 0));

	return (struct pollfd){ events ? peer->fd : -1, events, 0 };
}
