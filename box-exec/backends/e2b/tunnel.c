#include "box-exec/backends/e2b/tunnel.h"

#include "common/base/file.h"
#include "common/base/program.h"
#include "common/base/spawn.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#define TAG "box-init"
#define TEMPLATE_HINT "use a template that has GNU tar, gzip, findutils and coreutils, as E2B's own have"

enum {
	BATCH_SIZE = 1 << 20,
	OUTPUT_PER_STREAM = 64 << 20, /* each new stream frees the disk space of what has arrived */
	ROUNDS = 6,                   /* of trying to get through, without success */
	PAUSE_MS = 250,
};

static const char examine_script[] =
	"for tool in tar find head tail; do\n"
	"  $tool --version 2>&1 | grep -q GNU || { echo \"it has no GNU $tool\" >&2; exit 1; }\n"
	"done\n"
	"echo $(id -u) $(id -g) $(uname -m)";

static const char install_script[] = "cd $box && chmod 755 . box-init && mkdir -p run && : >run/output &&"
				     " chown -R \"$1\" run";

/*
 * Input comes in numbered batches, so that one that was sent twice is dropped. Output goes to a file, since envd
 * discards what nobody is connected to hear. The sandbox is the boundary, and sudo is to work in it: no seccomp.
 */
static const char start_script[] = "mkfifo $box/run/input || exit\n"
				   "exec 3<&0 2>/dev/null\n"
				   "next=0\n"
				   "while read -r number length; do\n"
				   "  if [ $number = $next ]; then head -c $length || exit; next=$((next + 1))\n"
				   "  else head -c $length >/dev/null; fi\n"
				   "done <&3 >$box/run/input &\n"
				   "echo $$ >$box/run/pid\n"
				   "exec $box/box-init --unconfined <$box/run/input >>$box/run/output 3<&-";

static const char follow_script[] = "cd $box/run || exit\n"
				    "for try in $(seq 500); do [ -s pid ] && break; sleep 0.01; done\n"
				    "[ -s follower ] && kill $(cat follower)\n"
				    "echo $$ >follower\n"
				    "[ $1 = 0 ] || fallocate -p -l $1 output\n"
				    "exec tail -c +$(($1 + 1)) -f -s 0.2 --pid=$(cat pid) output";

struct tunnel {
	const struct envd *envd;
	struct service *service;
	int socket;
	GThread *sender, *receiver;
	guint64 received, stream_start;
};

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
		   box_error_is(*error, BOX_FAILED) ? TEMPLATE_HINT
						    : "check the network, E2B_DOMAIN and E2B_SANDBOX_URL");
	return NULL;
}

bool tunnel_prepare(struct envd *envd, GError **error)
{
	g_autofree char *machine = examine(envd, error);
	BOX_AUTO_FD int program = machine ? open_box_init(machine, error) : -1;
	g_autofree char *owner = g_strdup_printf("%u:%u", envd->uid, envd->gid);
	struct envd_script install = { install_script, (const char *[]){ owner, NULL }, .as_root = true };

	return program >= 0 && envd_upload(envd, program, "box-init", error) && envd_run(envd, &install, error) &&
	       envd_run(envd, &(struct envd_script){ .text = start_script, .tag = TAG }, error);
}

static bool may_try_again(const struct tunnel *tunnel, int failures)
{
	return failures < ROUNDS && http_pause(failures ? PAUSE_MS << (failures - 1) : 0) &&
	       service_renew(tunnel->service);
}

static bool send_batch(const struct tunnel *tunnel, guint64 number, const char *bytes, gssize length)
{
	g_autoptr(GString) batch = g_string_new(NULL);

	g_string_printf(batch, "%" G_GUINT64_FORMAT " %zd\n", number, length);
	g_string_append_len(batch, bytes, length);
	for (int failures = 1; !envd_send_input(tunnel->envd, TAG, batch, NULL); failures++)
		if (!may_try_again(tunnel, failures))
			return false;
	return true;
}

static void *send_input(void *user)
{
	const struct tunnel *tunnel = user;
	g_autofree char *bytes = g_malloc(BATCH_SIZE);

	for (guint64 number = 0;; number++) {
		ssize_t length = TEMP_FAILURE_RETRY(read(tunnel->socket, bytes, BATCH_SIZE));

		if (length <= 0 || !send_batch(tunnel, number, bytes, length))
			break;
	}
	shutdown(tunnel->socket, SHUT_RDWR);
	return NULL;
}

static bool pass_on(void *user, const void *bytes, size_t length, GError **error)
{
	struct tunnel *tunnel = user;

	if (tunnel->received - tunnel->stream_start > OUTPUT_PER_STREAM ||
	    !box_write_all(tunnel->socket, bytes, length))
		return box_fail(error, BOX_FAILED, NULL, "no longer listening");
	tunnel->received += length;
	return true;
}

static void *receive_output(void *user)
{
	struct tunnel *tunnel = user;
	int failures = 0;

	do {
		g_autofree char *offset = g_strdup_printf("%" G_GUINT64_FORMAT, tunnel->received);
		struct envd_script follow = { follow_script, (const char *[]){ offset, NULL }, .output = pass_on,
					      .user = tunnel };
		gint64 began = g_get_monotonic_time();

		tunnel->stream_start = tunnel->received;
		if (envd_run(tunnel->envd, &follow, NULL))
			break;
		/* A proxy may cut a quiet stream now and then, and that is no failure. */
		bool worked = tunnel->received > tunnel->stream_start ||
			      g_get_monotonic_time() - began > G_TIME_SPAN_MINUTE / 2;

		failures = worked ? 0 : failures + 1;
	} while (may_try_again(tunnel, failures));
	shutdown(tunnel->socket, SHUT_RDWR);
	return NULL;
}

struct tunnel *tunnel_open(const struct envd *envd, struct service *service, int *stream, GError **error)
{
	int ours;

	if (!box_socket_pair(SOCK_STREAM, &ours, stream, error))
		return NULL;
	struct tunnel *tunnel = g_new(struct tunnel, 1);

	/* What gathers here while a batch is on its way makes the next one. */
	setsockopt(*stream, SOL_SOCKET, SO_SNDBUF, &(int){ BATCH_SIZE }, sizeof(int));
	*tunnel = (struct tunnel){ .envd = envd, .service = service, .socket = ours };
	tunnel->sender = g_thread_new("input", send_input, tunnel);
	tunnel->receiver = g_thread_new("output", receive_output, tunnel);
	return tunnel;
}

void tunnel_free(struct tunnel *tunnel)
{
	g_thread_join(tunnel->sender);
	g_thread_join(tunnel->receiver);
	close(tunnel->socket);
	g_free(tunnel);
}
