#include "box-exec/backends/kubernetes/api/exchange.h"
#include "box-exec/backends/kubernetes/api/stream.h"
#include "common/base/file.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	CHUNK = 32 << 10
};

struct feed {
	int file; /* -1 once there is no more to send */
	char bytes[CHUNK];
	ssize_t sent, length;
};

static bool feed_more(struct feed *feed, int socket, GError **error)
{
	if (feed->sent == feed->length) {
		feed->sent = 0;
		feed->length = TEMP_FAILURE_RETRY(read(feed->file, feed->bytes, sizeof(feed->bytes)));
	}
	if (feed->length < 0)
		return box_fail_errno(error, "cannot read what is to be sent to the pod");
	ssize_t count = send(socket, feed->bytes + feed->sent, feed->length - feed->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (count > 0) {
		feed->sent += count;
	} else if (count == 0 || errno != EAGAIN) {
		feed->file = -1;
		shutdown(socket, SHUT_WR);
	}
	return true;
}

static bool converse(int socket, int input, box_fetch_sink *output, void *user, int patience_sec, GError **error)
{
	g_autofree struct feed *feed = g_new0(struct feed, 1);
	g_autofree char *bytes = g_malloc(CHUNK);

	feed->file = input;
	for (;;) {
		struct pollfd wait = { socket, feed->file < 0 ? POLLIN : POLLIN | POLLOUT, 0 };

		if (poll(&wait, 1, patience_sec * 1000) == 0)
			return box_fail(error, BOX_TIMED_OUT, NULL, "the pod did not answer for %d s", patience_sec);
		if (wait.revents & POLLOUT && !feed_more(feed, socket, error))
			return false;
		ssize_t count = recv(socket, bytes, CHUNK, MSG_DONTWAIT);

		if (count == 0 || (count < 0 && errno != EAGAIN))
			return true;
		if (count > 0 && output && !output(user, bytes, count, error))
			return false;
	}
}

bool kube_run(const struct kube_process *process, int input, box_fetch_sink *output, void *user, int *exit_code,
	      GError **error)
{
	struct kube_process fed = *process;
	BOX_AUTO_FD int socket = -1;

	fed.has_input = input >= 0;
	if (exit_code)
		*exit_code = -1;
	struct kube_stream *stream = kube_stream_open(&fed, &socket, error);

	if (!stream)
		return false;
	if (converse(socket, input, output, user, process->patience_sec ?: KUBE_PATIENCE_SEC, error))
		return kube_stream_finish(stream, exit_code, error);
	kube_stream_finish(stream, NULL, NULL);
	return false;
}
