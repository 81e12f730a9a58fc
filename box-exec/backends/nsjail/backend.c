/*
 * The nsjail backend. nsjail makes the namespaces and the view of the host, and starts box-init. Before any command
 * runs, the keeper adds the limits and the rest of the file system with the code that native uses.
 */
#include "box-exec/backends/backend.h"
#include "box-exec/backends/nsjail/config.h"
#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/diagnose.h"
#include "box-exec/confine/landlock.h"
#include "box-exec/confine/live-mounts.h"
#include "box-exec/confine/namespaces.h"
#include "box-exec/confine/proxy-listener.h"
#include "box-exec/confine/skill-mounts.h"
#include "common/base/file.h"
#include "common/base/spawn.h"
#include "common/spec/frame.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define INSTALL_HINT "install nsjail (github.com/google/nsjail) in a directory on PATH, or choose another backend"
#define REPAIR_HINT "check that `nsjail --help` runs, and that it is a recent nsjail; or choose another backend"

enum {
	START_PATIENCE_SEC = 10,
	MAX_LOG = 1024,
};

static bool prepare_supervisor(void *user, GError **error)
{
	const struct box_spec *spec = user;
	sigset_t none;

	sigemptyset(&none);
	umask(022);
	if (setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0)
		return box_fail_errno(error, "cannot give nsjail a session of its own");
	return spec->network_mode != BOX_NETWORK_ON || landlock_scope_sockets(error);
}

static bool pass_credentials(int stream, int on)
{
	return setsockopt(stream, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) == 0;
}

static bool spawn(struct sandbox *sandbox, const char *program, const struct rootfs *rootfs, int log, GError **error)
{
	struct namespaces *namespaces = sandbox->state;
	g_autoptr(GString) text = nsjail_config(sandbox, &namespaces->identity, rootfs);
	BOX_AUTO_FD int config = memfd_create("nsjail.cfg", MFD_CLOEXEC);
	BOX_AUTO_FD int theirs = -1;

	if (config < 0 || !box_write_all(config, text->str, text->len))
		return box_fail_errno(error, "cannot write nsjail's configuration");
	if (!box_socket_pair(SOCK_STREAM, &sandbox->stream, &theirs, error))
		return false;
	if (!pass_credentials(sandbox->stream, true))
		return box_fail_errno(error, "cannot set up the sandbox's stream");
	struct box_spawning spawn = {
		(const char *[]){ program, "--config", NSJAIL_FD_PATH(NSJAIL_CONFIG_FD), NULL },
		BOX_SPAWN_FDS(theirs, theirs,
			      log, [NSJAIL_CONFIG_FD] = config, [NSJAIL_INIT_FD] = rootfs_init_tree(rootfs)),
		.death_signal = SIGKILL,
		.prepare = prepare_supervisor,
		.user = sandbox->spec,
	};

	return box_spawn(&spawn, &namespaces->supervisor, error) ||
	       box_refine(error, BOX_BACKEND_UNAVAILABLE, REPAIR_HINT);
}

/* The first complaints in the log, on one line and without their times and places in nsjail's source. */
static char *read_log(int log)
{
	char bytes[MAX_LOG + 1] = "";

	if (pread(log, bytes, MAX_LOG, 0) <= 0)
		return g_strdup("it ended without saying why");
	g_autofree char *text = g_utf8_make_valid(bytes, -1);
	g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);

	/* Not GRegex, which would link all of PCRE2 into every keeper. */
	for (char **line = lines; *line; line++) {
		int prefix = 0;

		sscanf(*line, "[%*1[WEF]%*[^ ] %*[^ (]():%*[0-9] %n", &prefix);
		memmove(*line, *line + prefix, strlen(*line + prefix) + 1);
	}
	return g_strjoinv("; ", lines);
}

/* nsjail's exit status is the same for every failure, so its words are all there is to go by. */
static bool explain_failure(const char *program, int log, GError **error)
{
	g_autofree char *cause = read_log(log);
	enum box_error code = BOX_BACKEND_UNAVAILABLE;
	const char *hint = REPAIR_HINT;

	if (strstr(cause, "procfs"))
		hint = COVERED_PROC_HINT;
	else if (strstr(cause, "Operation not permitted"))
		code = BOX_PERMISSION_DENIED;
	else if (strstr(cause, "No space left on device"))
		code = BOX_NO_SPACE;
	return box_fail(error, code, hint, "%s failed: %s", program, cause);
}

/* Leaves the frame in the stream. The kernel says who sent it, which is how the keeper learns box-init's pid. */
static bool peek_first_frame(int stream, struct box_frame *frame, struct ucred *sender)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(*sender))];
	struct iovec data = { frame, sizeof(*frame) };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};

	if (recvmsg(stream, &message, MSG_PEEK) != sizeof(*frame))
		return false;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	if (!header || header->cmsg_type != SCM_CREDENTIALS)
		return false;
	*sender = *(const struct ucred *)CMSG_DATA(header);
	return pass_credentials(stream, false);
}

/* Sets the sandbox's pid, unless box-init says that it has failed. */
static bool await_init(struct sandbox *sandbox, const char *program, int log, GError **error)
{
	const struct identity *identity = namespaces_identity(sandbox);
	struct pollfd readable = { sandbox->stream, POLLIN, 0 };
	struct box_frame frame;
	struct ucred sender;

	if (TEMP_FAILURE_RETRY(poll(&readable, 1, START_PATIENCE_SEC * 1000)) <= 0)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, REPAIR_HINT, "%s did not start a jail within %d s",
				program, START_PATIENCE_SEC);
	if (!peek_first_frame(sandbox->stream, &frame, &sender))
		return explain_failure(program, log, error);
	if (frame.type == BOX_FRAME_FAILED)
		return true;
	if (frame.type != BOX_FRAME_READY || sender.uid != identity->uid || sender.gid != identity->gid)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, REPAIR_HINT, "%s did not start box-init as user id %u",
				program, identity->uid);
	sandbox->pid = sender.pid;
	return true;
}

static bool open_rootfs(const struct sandbox *sandbox G_GNUC_UNUSED, void *rootfs, GError **error)
{
	return rootfs_open_as_user(rootfs, error);
}

static bool complete_rootfs(const struct sandbox *sandbox, int root, void *rootfs, GError **error)
{
	if (!namespaces_identity(sandbox)->from_root &&
	    (!mount_tree_detach(NSJAIL_INIT_PATH) || unlink(NSJAIL_INIT_PATH) < 0))
		return box_fail_errno(error, "cannot take " NSJAIL_INIT_PATH " out of the jail");
	return rootfs_complete(rootfs, root, error);
}

static bool launch(struct sandbox *sandbox, const char *program, GError **error)
{
	static const struct visit visit = { open_rootfs, complete_rootfs };
	BOX_AUTO_FD int log = memfd_create("nsjail.log", MFD_CLOEXEC);

	if (log < 0)
		return box_fail_errno(error, "cannot make a file for nsjail's log");
	g_autoptr(Rootfs) rootfs = rootfs_plan(sandbox, namespaces_identity(sandbox), NULL, error);

	if (!rootfs || !rootfs_open_as_root(rootfs, error) || !spawn(sandbox, program, rootfs, log, error) ||
	    !await_init(sandbox, program, log, error))
		return false;
	/* The frame that tells of a failure is still in the stream, where sandbox_start finds it and gives up. */
	if (!sandbox->pid)
		return true;
	return namespaces_hold(sandbox, error) && namespaces_visit(sandbox, &visit, rootfs, error) &&
	       limits_impose(sandbox->limits, sandbox->pid, error) && namespaces_finish(sandbox, error) &&
	       skill_mounts_refresh(sandbox, error);
}

static bool nsjail_start(struct sandbox *sandbox, GError **error)
{
	g_autofree char *program = g_find_program_in_path("nsjail");

	if (!program)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, INSTALL_HINT, "there is no program nsjail on PATH");
	return namespaces_begin(sandbox, error) && namespaces_make_directories(sandbox, error) &&
	       (launch(sandbox, program, error) || diagnose(error));
}

/* The keeper inherits box-init from nsjail, and cannot reap it before the rest of the jail's processes are gone. */
static void end_jail(const struct namespaces *namespaces)
{
	siginfo_t ended;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	kill(-namespaces->supervisor, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(namespaces->supervisor, NULL, 0));
	if (namespaces->init >= 0 && syscall(SYS_pidfd_send_signal, namespaces->init, SIGKILL, NULL, 0) == 0)
		TEMP_FAILURE_RETRY(waitid(P_PIDFD, namespaces->init, &ended, WEXITED));
	prctl(PR_SET_CHILD_SUBREAPER, 0);
}

static void nsjail_stop(struct sandbox *sandbox)
{
	const struct namespaces *namespaces = sandbox->state;

	if (!namespaces)
		return;
	if (namespaces->supervisor > 0)
		end_jail(namespaces);
	namespaces_free(sandbox);
}

const struct backend nsjail_backend = {
	.name = "nsjail",
	.start = nsjail_start,
	.add_mount = live_mounts_add,
	.listen_for_proxy = listeners_from_namespace,
	.prepare = live_mounts_refresh,
	.describe = namespaces_describe,
	.stop = nsjail_stop,
};
