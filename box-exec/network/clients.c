#include "box-exec/network/clients.h"

#include "box-exec/network/connection.h"
#include "box-exec/network/contract.h"
#include "box-exec/network/dns.h"
#include "box-exec/network/listeners.h"
#include "box-exec/network/names.h"
#include "box-exec/network/policy.h"
#include "box-exec/network/tunnel.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	MOST_CLIENTS = 1024,
	MOST_LEAVING = 256, /* those that were ended, and whose threads have not noticed yet */
	MOST_SPARE_THREADS = 16,
	FDS_OF_CLIENT = 4,
	FDS_SPARED = 512,
	STACK_SIZE = 512 << 10,
	PAUSE_MS = 10,
	INTERRUPT = SIGUSR1,
};

struct client {
	GList link;
	GQueue *queue;
	int fd;
	struct sockaddr_in6 destination; /* the port is at the same place for IPv4 */
	pthread_t thread;                /* 0 until one has taken it */
};

static GMutex lock;
static GQueue staying, leaving;
static guint most = MOST_CLIENTS, spare_threads;
static GAsyncQueue *handed; /* to the spare threads */

static void on_interrupt(int number G_GNUC_UNUSED)
{
}

void clients_begin(void)
{
	struct rlimit files;
	pthread_attr_t attributes;

	handed = g_async_queue_new();
	sigaction(INTERRUPT, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
	if (getrlimit(RLIMIT_NOFILE, &files) < 0)
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	most = MIN(most, (MAX(files.rlim_max, 2UL * FDS_SPARED) - FDS_SPARED) / FDS_OF_CLIENT);
}

static bool read_destination(const struct sockaddr_in6 *address, struct box_endpoint *destination)
{
	char host[INET6_ADDRSTRLEN];

	return getnameinfo((const struct sockaddr *)address, sizeof(*address), host, sizeof(host), NULL, 0,
			   NI_NUMERICHOST) == 0 &&
	       box_endpoint_set(destination, host, strlen(host), ntohs(address->sin6_port));
}

static void serve_loopback(int fd, const struct box_endpoint *destination)
{
	const struct box_endpoint localhost = { "localhost", .port = destination->port };

	if (destination->port == PROXY_PORT)
		connection_serve(fd);
	else if (destination->port == PROXY_DNS_PORT)
		dns_serve_stream(fd);
	else if (policy_lists(destination))
		connection_serve_caught(fd, destination);
	else if (policy_lists(&localhost))
		connection_serve_caught(fd, &localhost);
	else
		tunnel_reset(fd);
}

static void serve(int fd, const struct sockaddr_in6 *address)
{
	struct box_endpoint destination;

	if (!read_destination(address, &destination))
		return;
	if (box_endpoint_is_loopback(&destination)) {
		serve_loopback(fd, &destination);
		return;
	}
	if (!policy_lists(&destination))
		names_recall(&destination);
	connection_serve_caught(fd, &destination);
}

static void enqueue(struct client *client, GQueue *queue)
{
	if (client->queue)
		g_queue_unlink(client->queue, &client->link);
	client->queue = queue;
	if (queue)
		g_queue_push_tail_link(queue, &client->link);
}

/* Returns whether the thread is to wait for another, since making one is a third of a connection's cost. */
static bool see_through(struct client *client)
{
	g_mutex_lock(&lock);
	client->thread = pthread_self();
	g_mutex_unlock(&lock);
	serve(client->fd, &client->destination);
	g_mutex_lock(&lock);
	enqueue(client, NULL);
	bool is_spare = spare_threads < MOST_SPARE_THREADS;

	spare_threads += is_spare;
	g_mutex_unlock(&lock);
	close(client->fd);
	g_free(client);
	return is_spare;
}

static void *run(void *client)
{
	while (see_through(client))
		client = g_async_queue_pop(handed);
	return NULL;
}

static guint32 idle_ms(const struct client *client)
{
	struct tcp_info info = { 0 };

	getsockopt(client->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent);
}

static void end_most_idle(void)
{
	struct client *chosen = NULL;
	guint32 longest = 0;

	for (GList *link = staying.head; link; link = link->next) {
		guint32 idle = idle_ms(link->data);

		if (!chosen || idle > longest) {
			chosen = link->data;
			longest = idle;
		}
	}
	if (chosen) {
		tunnel_reset(chosen->fd);
		enqueue(chosen, &leaving);
	}
}

/* All of them each time, since an earlier signal may have come between two waits. */
static void interrupt_leaving(void)
{
	for (GList *link = leaving.head; link; link = link->next) {
		const struct client *client = link->data;

		if (client->thread)
			pthread_kill(client->thread, INTERRUPT);
	}
}

static bool start(int fd, const struct sockaddr_in6 *destination)
{
	struct client *client = g_new(struct client, 1);
	pthread_t thread;

	*client = (struct client){ .link.data = client, .fd = fd, .destination = *destination };
	enqueue(client, &staying);
	if (spare_threads > 0) {
		spare_threads--;
		g_async_queue_push(handed, client);
		return true;
	}
	if (pthread_create(&thread, NULL, run, client) == 0)
		return pthread_detach(thread) == 0;
	enqueue(client, NULL);
	g_free(client);
	return false;
}

/* `fd` is -1 if there was no room for it. */
static void admit(int fd, const struct sockaddr_in6 *destination)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	g_mutex_lock(&lock);
	bool has_room = leaving.length < MOST_LEAVING, started = fd >= 0 && has_room && start(fd, destination);

	if (has_room && (!started || staying.length > most))
		end_most_idle();
	interrupt_leaving();
	g_mutex_unlock(&lock);
	if (fd < 0) {
		poll(NULL, 0, PAUSE_MS);
	} else if (!started) {
		tunnel_reset(fd);
		close(fd);
	}
}

void clients_accept(int listener)
{
	struct sockaddr_in6 destination = { 0 };
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
		return;
	/* A diverted connection keeps the address that the program asked for. */
	getsockname(fd, &destination, &(socklen_t){ sizeof(destination) });
	admit(fd, &destination);
}

void clients_receive(int keeper)
{
	struct listeners parcel = { 0 };
	struct sockaddr_in6 destination = { 0 };
	int fd = listeners_receive(keeper, &parcel) ? parcel.fds[0] : -1;
	struct sockaddr_in named = { AF_INET, htons(parcel.destination.port), { parcel.destination.address }, { 0 } };

	memcpy(&destination, &named, sizeof(named));
	admit(fd, &destination);
}

/* Bytes move from the sockets to the tunnels, so the sockets are looked at first. */
bool clients_have_unsent(void)
{
	int unread = 0;

	g_mutex_lock(&lock);
	for (GList *link = staying.head; link && !unread; link = link->next)
		ioctl(((struct client *)link->data)->fd, FIONREAD, &unread);
	g_mutex_unlock(&lock);
	return unread || connections_hold_bytes();
}
