#include "common/client/idle.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/keeper.h"
#include "common/settings/layout.h"
#include "common/spec/frame.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	PATIENCE_SEC = 5
};

struct candidate {
	const char *name;
	gint64 used_at;
};

/* Takes over the request. Returns the connection, or -1. */
static int send_request(const char *socket_name, json_t *request)
{
	int fd = box_keeper_connect(socket_name, NULL);
	g_autofree char *text = box_json_dump(request);
	struct box_frame frame = { .length = (uint32_t)strlen(text), .type = BOX_FRAME_REQUEST };
	struct iovec parts[] = { { &frame, sizeof(frame) }, { text, frame.length } };

	json_decref(request);
	if (fd >= 0 && sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL) < 0)
		box_close_fd(&fd);
	return fd;
}

bool box_keep_awake(const char *tenant, const char *session)
{
	g_autofree char *name = box_keeper_socket_name(tenant, session);
	BOX_AUTO_FD int fd = send_request(name, json_pack("{ss sb}", "op", "show", "use", true));

	return fd >= 0;
}

/* ACCEPTED has no payload, so two headers mean that the reply has come. By then a keeper that ends has no socket. */
static bool gives_way(int directory, const char *name)
{
	BOX_AUTO_FD int fd = send_request(name, json_pack("{si ss}", "protocol", BOX_PROTOCOL, "op", "give_way"));
	struct box_frame headers[2];

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = PATIENCE_SEC },
				  sizeof(struct timeval)) == 0)
		(void)TEMP_FAILURE_RETRY(recv(fd, headers, sizeof(headers), MSG_WAITALL));
	return faccessat(directory, name, F_OK, 0) < 0;
}

static int compare_use(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return (first->used_at > second->used_at) - (first->used_at < second->used_at);
}

bool box_end_idlest_session(void)
{
	BOX_AUTO_FD int directory = box_open_runtime_directory(NULL);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_keeper_list_sockets(NULL);
	g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

	for (guint i = 0; names && i < names->len; i++) {
		struct stat st;

		/* It has just ended, which is as good. */
		if (fstatat(directory, names->pdata[i], &st, 0) < 0)
			return errno == ENOENT;
		struct candidate candidate = { names->pdata[i],
					       st.st_mtim.tv_sec * G_USEC_PER_SEC + st.st_mtim.tv_nsec / 1000 };

		if (st.st_mode & BOX_SOCKET_GIVES_WAY)
			g_array_append_val(candidates, candidate);
	}
	g_array_sort(candidates, compare_use);
	for (guint i = 0; i < candidates->len; i++)
		if (gives_way(directory, g_array_index(candidates, struct candidate, i).name))
			return true;
	return false;
}
