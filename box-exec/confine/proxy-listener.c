#include "box-exec/confine/proxy-listener.h"

#include "box-exec/confine/namespaces.h"
#include "box-exec/network/contract.h"
#include "common/base/file.h"
#include "common/serving/address.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* Runs in a child that shares the keeper's descriptors. Returns an errno. */
static int listen_as_child(const struct namespaces *namespaces, int place)
{
	if (setns(namespaces->init, CLONE_NEWUSER | CLONE_NEWNET) < 0)
		return errno;
	BOX_AUTO_FD int fd = box_listen_tcp("127.0.0.1", &(int){ PROXY_PORT }, NULL);

	return fd < 0 || dup3(fd, place, O_CLOEXEC) < 0 ? errno : 0;
}

/* A socket stays in the network namespace where it was made. The keeper could not come back from there. */
int listener_in_namespace(const struct sandbox *sandbox, GError **error)
{
	BOX_AUTO_FD int place = open("/", O_PATH | O_CLOEXEC);
	pid_t pid = place < 0 ? -1 : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);
	int status;

	if (pid == 0)
		_exit(listen_as_child(sandbox->state, place));
	if (pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid) {
		if (status == 0)
			return g_steal_fd(&place);
		errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	}
	box_fail_errno(error, "cannot listen on the sandbox's loopback");
	return -1;
}

/* The scratch directory is what keeps other users out, and its path may be too long for a socket's. */
int listener_in_directory(const struct sandbox *sandbox, GError **error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	BOX_AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" PROXY_DIRECTORY "/" PROXY_SOCKET,
		   sandbox->scratch);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || chmod(address.sun_path, 0666) < 0 ||
	    listen(fd, SOMAXCONN) < 0) {
		box_fail_errno(error, "cannot make the proxy's socket in %s", sandbox->scratch_path);
		return -1;
	}
	return g_steal_fd(&fd);
}
