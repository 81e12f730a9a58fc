#include "box-exec/network/route.h"

#include "box-exec/network/contract.h"
#include "box-exec/network/policy.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

enum {
	MOST_ADDRESSES = 16,
	NEXT_ATTEMPT_MS = 250, /* as in RFC 8305 */
	CONNECT_PATIENCE_MS = 30000,
};

struct addresses {
	struct addrinfo *all;
	const struct addrinfo *usable[MOST_ADDRESSES];
	size_t count;
};

void route_report(const json_t *report)
{
	g_autofree char *text = box_json_dump(report);

	/* Nothing may pass that the keeper has not heard of. */
	if (!box_write_all(PROXY_REPORTS, text, strlen(text)))
		_exit(EXIT_FAILURE);
}

static void clear_addresses(struct addresses *addresses)
{
	g_clear_pointer(&addresses->all, freeaddrinfo);
}

static bool resolve(const struct box_endpoint *endpoint, struct addresses *addresses, GError **error)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	g_autofree char *port = g_strdup_printf("%d", endpoint->port);
	int status = getaddrinfo(*endpoint->chosen ? endpoint->chosen : endpoint->host, port, &hints, &addresses->all);

	for (const struct addrinfo *at = addresses->all; at && addresses->count < MOST_ADDRESSES; at = at->ai_next)
		addresses->usable[addresses->count++] = at;
	return status == 0 ||
	       box_fail(error, BOX_FAILED, NULL, "cannot resolve %s: %s", endpoint->host, gai_strerror(status));
}

/* Drops the addresses that the rules refuse. Sets *shown to the first that is kept, or else to one that is not. */
static void sift(struct addresses *addresses, const struct box_endpoint *endpoint, struct box_endpoint *shown)
{
	size_t kept = 0;

	for (size_t i = 0; i < addresses->count; i++) {
		const struct addrinfo *at = addresses->usable[i];
		struct box_endpoint address;
		char text[NI_MAXHOST];

		if (getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof(text), NULL, 0, NI_NUMERICHOST) != 0 ||
		    !box_endpoint_set(&address, text, strcspn(text, "%"), endpoint->port))
			continue;
		if (kept == 0)
			*shown = address;
		if (policy_admits(endpoint, &address))
			addresses->usable[kept++] = at;
	}
	addresses->count = kept;
}

static int begin_attempt(const struct addrinfo *address, int *cause)
{
	BOX_AUTO_FD int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS))
		return g_steal_fd(&fd);
	*cause = errno;
	return -1;
}

/* Returns the socket of an attempt that has succeeded, or -1, and closes those that have failed. */
static int collect(struct pollfd *attempts, size_t count, size_t *pending, int *cause)
{
	for (struct pollfd *attempt = attempts; attempt < attempts + count; attempt++) {
		if (!attempt->revents)
			continue;
		if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, cause, &(socklen_t){ sizeof(*cause) }) == 0 &&
		    !*cause)
			return g_steal_fd(&attempt->fd);
		box_close_fd(&attempt->fd);
		--*pending;
	}
	return -1;
}

/* The attempts overlap, so that an address that never answers, as with broken IPv6, costs little. */
static int connect_to_any(const struct addresses *addresses, const char *name, GError **error)
{
	struct pollfd attempts[MOST_ADDRESSES];
	size_t begun = 0, pending = 0;
	int fd = -1, cause = 0;

	while (fd < 0 && (begun < addresses->count || pending > 0)) {
		if (begun < addresses->count) {
			attempts[begun] =
				(struct pollfd){ begin_attempt(addresses->usable[begun], &cause), POLLOUT, 0 };
			if (attempts[begun++].fd >= 0)
				pending++;
			if (pending == 0)
				continue;
		}
		bool is_last = begun == addresses->count;

		if (poll(attempts, begun, is_last ? CONNECT_PATIENCE_MS : NEXT_ATTEMPT_MS) <= 0 && is_last) {
			cause = ETIMEDOUT;
			break;
		}
		fd = collect(attempts, begun, &pending, &cause);
	}
	while (begun > 0)
		box_close_fd(&attempts[--begun].fd);
	if (fd < 0)
		box_fail(error, BOX_FAILED, NULL, "cannot connect to %s: %s", name, g_strerror(cause));
	else
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}

static int connect_upstream(const struct upstream *upstream, GError **error)
{
	__attribute__((cleanup(clear_addresses))) struct addresses addresses = { 0 };

	return resolve(&upstream->endpoint, &addresses, error) ? connect_to_any(&addresses, "the host's proxy", error)
							       : -1;
}

static int refuse(const char *name, const struct box_endpoint *address, GError **error)
{
	g_autofree char *rule = address->is_address ? box_endpoint_text(address) : g_strdup(name);
	const char *cause =
		address->is_address ? "resolves to an address that is not public" : "is not on the allow-list";

	if (policy_is_public())
		cause = address->is_address ? "is not public, or is this machine"
					    : "has no address here that could be checked";
	box_fail(error, BOX_PERMISSION_DENIED, NULL, "refused %s, which %s; %s--allow-host %s allows it", name, cause,
		 policy_is_public() ? "--network public " : "", rule);
	return -1;
}

bool route_pins_address(const struct box_endpoint *endpoint)
{
	return !endpoint->is_address && !policy_lists(endpoint);
}

int route_connect(const struct box_endpoint *endpoint, const struct upstream *upstream, const char *protocol,
		  struct box_endpoint *target, GError **error)
{
	__attribute__((cleanup(clear_addresses))) struct addresses addresses = { 0 };
	g_autofree char *name = box_endpoint_text(endpoint);
	struct box_endpoint address = { 0 };
	bool allowed = policy_considers(endpoint);
	/* An unlisted name is not looked up: the query alone could carry data out. An upstream may know more names. */
	bool resolved = allowed && resolve(endpoint, &addresses, upstream ? NULL : error);

	if (resolved) {
		sift(&addresses, endpoint, &address);
		allowed = addresses.count > 0;
	} else if (upstream) {
		allowed = policy_lists(endpoint);
	}
	json_auto_t *report =
		json_pack("{ss si ss sb ss?}", "host", endpoint->host, "port", endpoint->port, "protocol", protocol,
			  "allowed", allowed, "address", address.is_address ? address.host : NULL);

	route_report(report);
	if (!allowed)
		return refuse(name, &address, error);
	if (target)
		*target = route_pins_address(endpoint) ? address : *endpoint;
	if (upstream)
		return connect_upstream(upstream, error);
	return resolved ? connect_to_any(&addresses, name, error) : -1;
}
