#include "common/serving/address.h"

#include "common/base/file.h"

#include <arpa/inet.h>
#include <sys/socket.h>

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static bool parse(const char *host, int port, union address *address)
{
	if (g_ascii_strcasecmp(host, "localhost") == 0)
		host = "127.0.0.1";
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1)
		return true;
	address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
}

bool box_check_host(const char *host, GError **error)
{
	union address address;

	return parse(host, 0, &address) || box_fail(error, BOX_USAGE, "give one such as 127.0.0.1, ::1 or 0.0.0.0",
						    "cannot listen on '%s': it is not an IP address", host);
}

bool box_is_loopback(const char *host)
{
	union address address;

	if (!parse(host, 0, &address))
		return false;
	if (address.any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
	return ntohl(address.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool box_authority_needs_no_dns(const char *authority)
{
	g_autofree char *url = g_strconcat("http://", authority, NULL);
	g_autofree char *host = NULL;
	union address address;

	return g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL) && parse(host, 0, &address);
}

int box_listen_tcp(const char *host, int *port, GError **error)
{
	union address address;
	socklen_t size = sizeof(address);

	if (!parse(host, *port, &address)) {
		box_check_host(host, error);
		return -1;
	}
	BOX_AUTO_FD int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 || getsockname(fd, &address.any, &size) < 0) {
		box_fail_errno(error, "cannot listen on %s port %d", host, *port);
		return -1;
	}
	*port = ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
	return g_steal_fd(&fd);
}
