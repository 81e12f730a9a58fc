/* The secrets of a sandbox, and the connections to their hosts. */
#include "box-exec/network/secrets.h"
#include "box-exec/network/secrets/authority.h"
#include "box-exec/network/secrets/exchange.h"
#include "box-exec/network/secrets/peer.h"
#include "common/base/authorities.h"

#include <netdb.h>

enum {
	TLS_HANDSHAKE = 22 /* the first byte that a TLS client sends */
};

/* Three arrays with an entry for each secret. Nothing changes once they are loaded. */
static struct {
	size_t count;
	struct box_endpoint *hosts;
	struct secret *secrets;
	gnutls_certificate_credentials_t *certificates;
	gnutls_certificate_credentials_t authorities;
} held;

static bool fits_header(const char *text)
{
	const char *at = text;

	while (at && *at && !g_ascii_iscntrl(*at))
		at++;
	return at != text && !*at;
}

static bool load_secret(const json_t *entry, struct box_endpoint *host, struct secret *secret, GError **error)
{
	const char *name = box_json_string(entry, "name"), *text = box_json_string(entry, "host");

	secret->value = g_strdup(box_json_string(entry, "value"));
	secret->stand_in = g_strdup(box_json_string(entry, "stand_in"));
	if (!text || !box_endpoint_set(host, text, strlen(text), (guint16)box_json_int(entry, "port")))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "the secret %s has no valid host", name);
	return (fits_header(secret->value) && fits_header(secret->stand_in)) ||
	       box_fail(error, BOX_BAD_CONFIG, NULL,
			"the secret %s is empty or has a control character, so it cannot go in a header", name);
}

/* A machine with no authorities can still serve a secret on loopback. */
static bool load_authorities(const char *path, GError **error)
{
	int count = gnutls_certificate_allocate_credentials(&held.authorities);

	if (count >= 0 && path)
		count = gnutls_certificate_set_x509_trust_file(held.authorities, path, GNUTLS_X509_FMT_PEM);
	else if (count >= 0 && gnutls_certificate_set_x509_system_trust(held.authorities) <= 0 && box_system_bundle())
		gnutls_certificate_set_x509_trust_file(held.authorities, box_system_bundle(), GNUTLS_X509_FMT_PEM);
	return count > 0 || (count == 0 && !path) ||
	       box_fail(error, BOX_BAD_CONFIG, "set SSL_CERT_FILE to a file of PEM certificates, or unset it",
			"cannot read the authorities in %s: %s", path ? path : "the system",
			count ? gnutls_strerror(count) : "it holds no certificate");
}

bool secrets_load(const json_t *settings, json_t *greeting, GError **error)
{
	const json_t *entries = json_object_get(settings, "secrets");

	held.count = json_array_size(entries);
	held.hosts = g_new0(struct box_endpoint, held.count);
	held.secrets = g_new0(struct secret, held.count);
	held.certificates = g_new0(gnutls_certificate_credentials_t, held.count);
	for (size_t i = 0; i < held.count; i++)
		if (!load_secret(json_array_get(entries, i), &held.hosts[i], &held.secrets[i], error))
			return false;
	if (!load_authorities(box_json_string(settings, "authorities"), error))
		return false;
	g_autofree char *authority = authority_issue(held.hosts, held.certificates, held.count, error);

	return authority && json_object_set_new(greeting, "authority", json_string(authority)) == 0;
}

/* The first secret from `index` on that is for the endpoint, or else the count. */
static size_t next_for(const struct box_endpoint *endpoint, size_t index)
{
	for (; index < held.count; index++) {
		const struct box_endpoint *host = &held.hosts[index];

		if (g_str_equal(host->host, endpoint->host) &&
		    (host->port ? endpoint->port == host->port : endpoint->port == 443 || endpoint->port == 80))
			break;
	}
	return index;
}

bool secrets_concern(const struct box_endpoint *endpoint)
{
	return next_for(endpoint, 0) < held.count;
}

/* By the address that is connected to, whatever its name was. */
static bool leads_to_loopback(int fd)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	struct box_endpoint peer;
	char text[NI_MAXHOST];

	return getpeername(fd, (struct sockaddr *)&address, &size) == 0 &&
	       getnameinfo((struct sockaddr *)&address, size, text, sizeof(text), NULL, 0, NI_NUMERICHOST) == 0 &&
	       box_endpoint_set(&peer, text, strlen(text), 0) && box_endpoint_is_loopback(&peer);
}

static bool take(struct exchange *exchange, size_t (*from)(struct exchange *, const char *, size_t), GString *in)
{
	size_t used = from(exchange, in->str, in->len);

	g_string_erase(in, 0, (gssize)used);
	return used > 0;
}

static bool move(struct exchange *exchange, struct peer *client, struct peer *server)
{
	bool moved = peer_receive(server);

	moved |= take(exchange, exchange_from_server, server->in);
	if (server->ended)
		exchange_server_ended(exchange);
	moved |= peer_receive(client);
	moved |= take(exchange, exchange_from_client, client->in);
	moved |= peer_send(server, exchange->to_server);
	moved |= peer_send(client, exchange->to_client);
	return moved;
}

/* Until the last answer is out, or the client has left. Without TLS it may only have stopped sending. */
static void relay(struct exchange *exchange, struct peer *client, struct peer *server)
{
	while (!client->deaf && !(exchange->over && exchange->to_client->len == 0)) {
		if (move(exchange, client, server))
			continue;
		if (client->ended && exchange->to_server->len == 0) {
			if (client->tls)
				break;
			shutdown(server->fd, SHUT_WR);
		}
		struct pollfd fds[] = { peer_want(client, exchange->to_client->len > 0),
					peer_want(server, exchange->to_server->len > 0) };

		if (!(exchange->over && exchange->to_client->len == 0) && poll(fds, G_N_ELEMENTS(fds), -1) <= 0)
			return;
	}
	/* Without TLS's own goodbye, a client can tell that a body was cut off. */
	if (client->tls && (!exchange->answering || exchange->response.ended))
		gnutls_bye(client->tls, GNUTLS_SHUT_WR);
}

void secrets_carry(const struct secret_route *route, int client_fd, int server_fd, const GString *early)
{
	const struct box_endpoint *endpoint = route->endpoint;
	g_autoptr(GArray) secrets = g_array_new(FALSE, FALSE, sizeof(struct secret));
	g_auto(Peer) client = peer_on(client_fd), server = peer_on(server_fd);
	g_autoptr(GError) error = NULL;

	for (size_t i = next_for(endpoint, 0); i < held.count; i = next_for(endpoint, i + 1))
		g_array_append_val(secrets, held.secrets[i]);
	g_string_append_len(client.in, early->str, (gssize)early->len);
	if (client.in->len == 0 && poll(&(struct pollfd){ client.fd, POLLIN, 0 }, 1, -1) > 0)
		peer_receive(&client);
	bool is_tls = client.in->str[0] == TLS_HANDSHAKE;

	if (client.in->len == 0 || (is_tls && !peer_accept_tls(&client, held.certificates[next_for(endpoint, 0)])))
		return;
	bool is_private = is_tls ? peer_connect_tls(&server, endpoint, held.authorities, &error)
				 : route->is_direct && leads_to_loopback(server.fd);
	g_auto(Exchange) exchange = {
		.endpoint = endpoint,
		.secrets = secrets,
		.scheme = is_tls ? "https" : "http",
		.for_proxy = route->for_proxy,
		.reveals = is_private,
		.failure = error ? error->message : NULL,
	};

	exchange_start(&exchange);
	relay(&exchange, &client, &server);
}
