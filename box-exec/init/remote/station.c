#include "box-exec/init/remote/station.h"

#include "box-exec/init/remote/files.h"
#include "box-exec/lanes.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	STACK_SIZE = 1 << 20, /* musl's usual one is too small for a deep tree */
	RETRY_MS = 10,
	FILES_PATIENCE_SEC = 30,
};

static const struct sockaddr_un station_address = { AF_UNIX, "\0box-init" };
static const struct sockaddr_un files_address = { AF_UNIX, "\0box-init-files" };

static struct {
	struct lanes lanes;
	int listener, files;
	/* That of the first connection, made before any command ran. So no command can renew the lease. */
	uint64_t key;
	bool has_key;
	struct {
		int socket;
		uint64_t key;
		size_t length;
	} caller;
} station = { .caller.socket = -1 };

static int listen_at(const struct sockaddr_un *address)
{
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return bind(listener, (const struct sockaddr *)address, sizeof(*address)) == 0 && listen(listener, 8) == 0
		       ? listener
		       : -1;
}

static int connect_to(const struct sockaddr_un *address, int patience_sec)
{
	for (int waited_ms = 0;; waited_ms += RETRY_MS) {
		int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (connect(peer, (const struct sockaddr *)address, sizeof(*address)) == 0)
			return peer;
		close(peer);
		if (waited_ms >= patience_sec * 1000)
			return -1;
		usleep(RETRY_MS * 1000);
	}
}

static bool start_thread(void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	errno = pthread_create(&thread, &attributes, run, argument);
	return errno == 0;
}

static void replace_caller(int socket)
{
	if (station.caller.socket >= 0)
		close(station.caller.socket);
	station.caller.socket = socket;
	station.caller.length = 0;
}

static void hear_caller(void)
{
	ssize_t got = read(station.caller.socket, (char *)&station.caller.key + station.caller.length,
			   sizeof(station.key) - station.caller.length);

	if (got > 0 && (station.caller.length += got) < sizeof(station.key))
		return;
	if (got > 0 && (!station.has_key || station.caller.key == station.key)) {
		station.key = station.caller.key;
		station.has_key = true;
		lanes_connect(&station.lanes, station.caller.socket);
		station.caller.socket = -1;
	}
	replace_caller(-1);
}

static void *carry_lanes(void *unused)
{
	station.lanes.reassures = true;
	while (!lanes_have_expired(&station.lanes) && !station.lanes.lane[LANE_FILES].ended && !station.lanes.gone) {
		struct pollfd fds[2 + LANES_FDS] = { { station.caller.socket, POLLIN, 0 },
						     { station.listener, POLLIN, 0 } };

		poll(fds, 2 + LANES_FDS, lanes_want(&station.lanes, fds + 2));
		if (fds[0].revents)
			hear_caller();
		if (fds[1].revents)
			replace_caller(accept4(station.listener, NULL, NULL, SOCK_CLOEXEC));
		lanes_serve(&station.lanes);
	}
	/* box-init ends as it does whenever its keeper has gone. */
	lanes_close(&station.lanes);
	return unused;
}

static void *serve_files(void *unused)
{
	files_serve(station.files, true);
	return unused;
}

/* Returns the lane's end of the socket, or -1. */
static int start_files(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	station.files = ends[1];
	return start_thread(serve_files, NULL) ? ends[0] : -1;
}

bool station_start(int lease_sec, bool files_apart)
{
	sigset_t signals;
	int frames[2];

	sigfillset(&signals); /* the threads inherit this */
	if (sigprocmask(SIG_SETMASK, &signals, NULL) < 0 || prctl(PR_SET_DUMPABLE, 0L) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, frames) < 0 || dup2(frames[1], STDIN_FILENO) < 0 ||
	    dup2(frames[1], STDOUT_FILENO) < 0 || close(frames[1]) < 0)
		return false;
	int files = files_apart ? connect_to(&files_address, FILES_PATIENCE_SEC) : start_files();

	station.listener = listen_at(&station_address);
	return files >= 0 && station.listener >= 0 &&
	       lanes_open(&station.lanes, (int[]){ [LANE_FRAMES] = frames[0], [LANE_FILES] = files }, lease_sec) &&
	       start_thread(carry_lanes, NULL);
}

bool station_serve_files(void)
{
	int listener = listen_at(&files_address), peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (peer < 0 || close(listener) < 0)
		return false;
	signal(SIGXFSZ, SIG_IGN); /* one file that is too large must not end the session */
	files_serve(peer, false);
	return true;
}

static void *copy_and_exit(void *from_and_to)
{
	const int *fds = from_and_to;
	char chunk[64 << 10];
	ssize_t got;

	while ((got = read(fds[0], chunk, sizeof(chunk))) > 0)
		for (ssize_t at = 0, written; at < got; at += written)
			if ((written = write(fds[1], chunk + at, got - at)) < 0)
				_exit(1);
	_exit(0);
}

bool station_attach(int patience_sec)
{
	int peer = prctl(PR_SET_DUMPABLE, 0L) == 0 ? connect_to(&station_address, patience_sec) : -1;

	if (peer < 0)
		return write(STDOUT_FILENO, &(struct packet){ .lane = LANE_GONE }, sizeof(struct packet)) > 0;
	return start_thread(copy_and_exit, (int[]){ STDIN_FILENO, peer }) &&
	       copy_and_exit((int[]){ peer, STDOUT_FILENO });
}
