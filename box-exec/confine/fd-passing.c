/* Each descriptor comes with a byte of its own, and a byte without one ends the list. */
#include "box-exec/confine/fd-passing.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct parcel {
	struct msghdr message;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr *wrap(struct parcel *parcel)
{
	*parcel = (struct parcel){
		.message = { .msg_iov = &parcel->data,
			     .msg_iovlen = 1,
			     .msg_control = parcel->control,
			     .msg_controllen = sizeof(parcel->control) },
		.data = { &parcel->byte, 1 },
	};
	return &parcel->message;
}

static bool send_list(int stream, const GArray *descriptors)
{
	for (guint i = 0; i < descriptors->len; i++) {
		struct parcel parcel;
		struct msghdr *message = wrap(&parcel);
		struct cmsghdr *header = message->msg_control;

		*header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(header), &g_array_index(descriptors, int, i), sizeof(int));
		if (TEMP_FAILURE_RETRY(sendmsg(stream, message, MSG_NOSIGNAL)) < 0)
			return false;
	}
	return TEMP_FAILURE_RETRY(send(stream, "", 1, MSG_NOSIGNAL)) == 1;
}

bool fds_send(int stream, const GArray *descriptors, GError **error)
{
	return send_list(stream, descriptors) || errno == EPIPE || errno == ECONNRESET ||
	       box_fail_errno(error, "cannot hand the sandbox its descriptors");
}

static bool receive_list(int stream, GArray *descriptors)
{
	for (;;) {
		struct parcel parcel;
		struct msghdr *message = wrap(&parcel);

		errno = EPIPE;
		if (TEMP_FAILURE_RETRY(recvmsg(stream, message, MSG_CMSG_CLOEXEC)) <= 0)
			return false;
		/* A descriptor for which there is no room is dropped, and that must not pass for the end. */
		errno = EMFILE;
		if (!CMSG_FIRSTHDR(message))
			return !(message->msg_flags & MSG_CTRUNC);
		g_array_append_vals(descriptors, CMSG_DATA(CMSG_FIRSTHDR(message)), 1);
	}
}

GArray *fds_receive(int stream, GError **error)
{
	g_autoptr(GArray) descriptors = g_array_new(FALSE, FALSE, sizeof(int));

	if (receive_list(stream, descriptors))
		return g_steal_pointer(&descriptors);
	box_fail_errno(error, "cannot take the sandbox's descriptors from its keeper");
	return NULL;
}
