#include "box-exec/init/forward.h"

#include "box-exec/network/contract.h"
#include "box-exec/network/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	ACCEPT_PAUSE_MS = 100
};

static int listener;
static struct tunnel tunnels[PROXY_MOST_CONNECTIONS];
static size_t count;

static void drop(size_t index)
{
	tunnel_close(&tunnels[index]);
	close(tunnels[index].sockets[0]);
	close(tunnels[index].sockets[1]);
	tunnels[index] = tunnels[--count];
}

static void take_client(void)
{
	static const struct sockaddr_un address = { AF_UNIX, PROXY_DIRECTORY_INSIDE "/" PROXY_SOCKET };
	int proxy = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int client = proxy < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (client < 0) {
		if (proxy >= 0)
			close(proxy);
		poll(NULL, 0, ACCEPT_PAUSE_MS);
		return;
	}
	setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (!tunnel_open(&tunnels[count++], client, proxy) ||
	    connect(proxy, (const struct sockaddr *)&address, sizeof(address)) < 0)
		drop(count - 1);
}

static void *forward(void *unused)
{
	struct pollfd fds[1 + 2 * PROXY_MOST_CONNECTIONS];

	for (;;) {
		fds[0] = (struct pollfd){ count < PROXY_MOST_CONNECTIONS ? listener : -1, POLLIN, 0 };
		for (size_t i = 0; i < count; i++)
			tunnel_want(&tunnels[i], fds + 1 + 2 * i);
		if (poll(fds, 1 + 2 * count, -1) < 0)
			return unused;
		for (size_t i = count; i-- > 0;)
			if (!tunnel_serve(&tunnels[i], fds + 1 + 2 * i))
				drop(i);
		if (fds[0].revents)
			take_client();
	}
}

/* A thread, since no command can kill one of PID 1's. */
bool forward_start(void)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(PROXY_PORT),
		.sin_addr = { htonl(INADDR_LOOPBACK) },
	};
	pthread_t thread;

	if (access(PROXY_DIRECTORY_INSIDE, F_OK) < 0)
		return true;
	listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(listener, SOMAXCONN) < 0)
		return false;
	errno = pthread_create(&thread, NULL, forward, NULL);
	return errno == 0;
}
