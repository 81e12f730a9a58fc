#include "box-exec/init/wall.h"

#include "box-exec/channels.h"
#include "box-exec/init/set-id.h"
#include "box-exec/init/sockets.h"
#include "box-exec/init/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

static int listeners = -1; /* an epoll set */

__attribute__((noreturn, format(printf, 1, 2))) static void refuse(const char *format, ...)
{
	char message[300];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	stream_send(BOX_FRAME_FAILED, 0, message, strlen(message));
	/* That has yet to reach box. Whatever box sends meanwhile is not carried out. */
	while (read(STDIN_FILENO, message, sizeof(message)) > 0)
		;
	_exit(1);
}

/* A service mesh's proxy would carry a command's traffic out, and the node's loopback has the node's services. */
static void check_nobody_listens(const char *path, bool may_be_missing)
{
	FILE *table = fopen(path, "re");
	char line[256], port[5], state[3];

	if (!table && may_be_missing && errno == ENOENT)
		return;
	if (!table)
		refuse("cannot read %s: %s", path, strerror(errno));
	while (fgets(line, sizeof(line), table))
		if (sscanf(line, "%*s %*[0-9A-F]:%4s %*s %2s", port, state) == 2 && strcmp(state, "0A") == 0)
			refuse("another program shares the sandbox's loopback, and listens on port %ld",
			       strtol(port, NULL, 16));
	fclose(table);
}

static void listen_at(struct box_place place)
{
	struct sockaddr_in address = { AF_INET, htons(place.port), { place.address }, { 0 } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    epoll_ctl(listeners, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }) < 0)
		refuse("cannot listen for the gateway on port %u: %s", place.port, strerror(errno));
}

void wall_raise(const struct box_frame *frame, const char *payload)
{
	const struct box_place *places = (const struct box_place *)payload;
	size_t count = frame->length / sizeof(*places);

	if (set_id_fd() < 0)
		refuse("box-init was started without its seccomp filter");
	check_nobody_listens("/proc/net/tcp", false);
	check_nobody_listens("/proc/net/tcp6", true);
	sockets_start(count > 0);
	if (count > 0 && !set_id_can_listen())
		refuse("the runtime gives box-init no seccomp listener, so commands could not reach the gateway");
	if (count > 0)
		listeners = epoll_create1(EPOLL_CLOEXEC);
	for (size_t i = 0; i < count; i++)
		listen_at(places[i]);
	stream_send(BOX_FRAME_READY, 0, NULL, 0);
}

/* Further connections wait. */
int wall_fd(void)
{
	return channels_count() < CHANNELS_MOST ? listeners : -1;
}

void wall_serve(void)
{
	struct epoll_event event;
	struct sockaddr_in place = { 0 };
	int fd = epoll_wait(wall_fd(), &event, 1, 0) == 1 ? accept4(event.data.fd, NULL, NULL, SOCK_CLOEXEC) : -1;

	if (fd < 0)
		return;
	getsockname(fd, (struct sockaddr *)&place, &(socklen_t){ sizeof(place) });
	channels_dial(fd, (struct box_place){ place.sin_addr.s_addr, ntohs(place.sin_port) });
}
