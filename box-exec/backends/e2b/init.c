#include "box-exec/backends/e2b/init.h"

#include "common/base/file.h"
#include "common/base/program.h"
#include "common/base/spawn.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
	BATCH_SIZE = 1 << 20
};

static const char examine_script[] = "echo $(id -u) $(id -g) $(uname -m)";
static const char install_script[] = "chmod 755 $box $box/box-init";

/* Files are root's job, so that a mount can be anywhere, and a read-only one is not the user's. */
static const char files_script[] = "exec $box/box-init --files";

/* The sandbox is the boundary, and sudo is to work in it: no seccomp. */
static const char start_script[] = "exec $box/box-init --remote \"$1\" --files-apart --unconfined 2>/dev/null";
static const char connect_script[] = "exec $box/box-init \"$@\"";

struct connection {
	const struct envd *envd;
	char **arguments, *tag;
	int socket;
	GThread *sender;
};

static GThreadPool *connections;

static int open_box_init(const char *machine, GError **error)
{
	struct utsname host;
	g_autofree char *foreign = g_strconcat("box-init-", machine, NULL);
	bool is_ours = uname(&host) == 0 && g_str_equal(host.machine, machine);
	g_autofree char *path = box_program_path(is_ours ? "box-init" : foreign);
	int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (file < 0 && is_ours)
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "install box again", "the program box-init is missing");
	else if (file < 0)
		box_fail(error, BOX_BACKEND_UNAVAILABLE,
			 "put box-init from a build for it beside box's own, by that name",
			 "the sandbox's architecture is %s, and there is no %s", machine, foreign);
	return file;
}

static bool is_id(const char *text, guint32 *id)
{
	guint64 number = 0;
	bool valid = g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &number, NULL);

	*id = number;
	return valid;
}

/* Returns the sandbox's architecture. */
static char *examine(struct envd *envd, GError **error)
{
	g_autoptr(GString) facts = envd_capture(envd, &(struct envd_script){ .text = examine_script }, 200, error);
	g_auto(GStrv) words = facts ? g_strsplit(g_strchomp(facts->str), " ", 0) : NULL;

	if (words && g_strv_length(words) == 3 && is_id(words[0], &envd->uid) && is_id(words[1], &envd->gid) &&
	    !strchr(words[2], '/'))
		return g_strdup(words[2]);
	if (words)
		box_fail(error, BOX_FAILED, NULL, "id or uname gave a strange answer");
	g_prefix_error(error, "cannot use the E2B sandbox: ");
	box_refine(error, BOX_BACKEND_UNAVAILABLE,
		   box_error_is(*error, BOX_FAILED) ? "use a template that has id, uname and chmod"
						    : "check the network, E2B_DOMAIN and E2B_SANDBOX_URL");
	return NULL;
}

bool init_start(struct envd *envd, GError **error)
{
	g_autofree char *machine = examine(envd, error);
	BOX_AUTO_FD int program = machine ? open_box_init(machine, error) : -1;
	g_autofree char *lease = g_strdup_printf("%d", INIT_LEASE_SEC);

	return program >= 0 && envd_upload(envd, program, "box-init", error) &&
	       envd_run(envd, &(struct envd_script){ install_script, .as_root = true }, error) &&
	       envd_run(envd, &(struct envd_script){ files_script, .as_root = true, .tag = "box-files" }, error) &&
	       envd_run(envd, &(struct envd_script){ start_script, (const char *[]){ lease, NULL }, .tag = "box-init" },
			error);
}

/* After any failure it is unknown what has arrived, so the connection ends, and the next one makes up for it. */
static void *send_input(void *user)
{
	const struct connection *connection = user;
	g_autofree char *bytes = g_malloc(BATCH_SIZE);
	ssize_t length;

	while ((length = TEMP_FAILURE_RETRY(read(connection->socket, bytes, BATCH_SIZE))) > 0 &&
	       envd_send_input(connection->envd, connection->tag, bytes, length, NULL))
		;
	shutdown(connection->socket, SHUT_RDWR);
	return NULL;
}

static void start_sending(void *user)
{
	struct connection *connection = user;

	connection->sender = connection->sender ?: g_thread_new("input", send_input, connection);
}

static bool pass_on(void *user, const void *bytes, size_t length, GError **error)
{
	const struct connection *connection = user;

	return box_write_all(connection->socket, bytes, length) ||
	       box_fail(error, BOX_FAILED, NULL, "no longer listening");
}

static void carry(void *task, void *user G_GNUC_UNUSED)
{
	g_autofree struct connection *connection = task;
	struct envd_script script = { connect_script,           (const char **)connection->arguments,
				      .tag = connection->tag,   .output = pass_on,
				      .started = start_sending, .user = connection };

	envd_run(connection->envd, &script, NULL);
	shutdown(connection->socket, SHUT_RDWR);
	if (connection->sender)
		g_thread_join(connection->sender);
	close(connection->socket);
	g_strfreev(connection->arguments);
	g_free(connection->tag);
}

int init_connect(const struct envd *envd, const char *const *arguments, GError **error)
{
	int ours, theirs;

	if (!box_socket_pair(SOCK_STREAM, &ours, &theirs, error))
		return -1;
	struct connection connection = { envd, g_strdupv((char **)arguments), g_uuid_string_random(), ours, NULL };

	/* What gathers here while a batch is on its way makes the next one. */
	setsockopt(theirs, SOL_SOCKET, SO_SNDBUF, &(int){ BATCH_SIZE }, sizeof(int));
	connections = connections ?: g_thread_pool_new(carry, NULL, -1, FALSE, NULL);
	g_thread_pool_push(connections, g_memdup2(&connection, sizeof(connection)), NULL);
	return theirs;
}

void init_disconnect(void)
{
	if (connections)
		g_thread_pool_free(g_steal_pointer(&connections), FALSE, TRUE);
}
