#include "box-exec/backends/provider/backend.h"

#include "box-exec/backends/provider/message.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	TICK_MS = 200,
	SILENCE_MS = 120000,
	CLEAN_UP_MS = 60000,
};

struct helper {
	int control;
	json_t *description;
	GQueue answers; /* a backend_answer for each open request, the oldest first */
	guint watch, silence;
};

/* Takes over the request. If sending fails, so does reading the reply. */
static bool ask(const struct sandbox *sandbox, json_t *request)
{
	const struct helper *helper = sandbox->state;

	message_send(helper->control, BOX_FRAME_REQUEST, request);
	json_decref(request);
	return true;
}

/* A late reply must not be taken for the next one's. */
static bool give_up(const struct sandbox *sandbox, const char *why, GError **error)
{
	const struct helper *helper = sandbox->state;

	shutdown(helper->control, SHUT_RDWR);
	return box_fail(error, BOX_SESSION_LOST, "try again", "%s %s", sandbox->backend->helper, why);
}

/* Reads one message. A notice is returned; for a reply it returns NULL, and sets *error unless that is good. */
static json_t *receive(struct sandbox *sandbox, GError **error)
{
	struct helper *helper = sandbox->state;
	enum box_frame_type type;
	json_auto_t *message = message_receive(helper->control, &type);

	if (!message) {
		give_up(sandbox, "has ended unexpectedly", error);
	} else if (type != BOX_FRAME_REPLY) {
		return g_steal_pointer(&message);
	} else if (!box_json_bool(message, "ok")) {
		box_error_from_json(message, error);
	} else {
		json_decref(helper->description);
		helper->description = json_incref(json_object_get(message, "description"));
		sandbox->init = (pid_t)box_json_int(message, "init");
	}
	return NULL;
}

static bool await_start(struct sandbox *sandbox, int control, GError **error)
{
	for (int silent_ms = 0; silent_ms < SILENCE_MS; silent_ms += TICK_MS) {
		json_auto_t *notice = NULL;

		if (poll(&(struct pollfd){ control, POLLIN, 0 }, 1, TICK_MS) > 0) {
			notice = receive(sandbox, error);
			if (!notice)
				return !*error;
			silent_ms = 0;
		}
		if (sandbox->report && !sandbox->report(box_json_string(notice, "text")))
			return box_fail(error, BOX_SESSION_LOST, NULL, "the sandbox's start was interrupted");
	}
	return give_up(sandbox, "does not answer", error);
}

static void stop_listening(struct helper *helper)
{
	g_clear_handle_id(&helper->watch, g_source_remove);
	g_clear_handle_id(&helper->silence, g_source_remove);
}

static void listen_for_reply(struct sandbox *sandbox);

static void pass_on(struct sandbox *sandbox, const GError *error)
{
	struct helper *helper = sandbox->state;
	backend_answer *answer = g_queue_pop_head(&helper->answers);

	listen_for_reply(sandbox);
	answer(error);
}

static gboolean on_message(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *sandbox)
{
	g_autoptr(GError) error = NULL;
	json_auto_t *notice = receive(sandbox, &error);

	if (notice)
		listen_for_reply(sandbox);
	else
		pass_on(sandbox, error);
	return G_SOURCE_REMOVE;
}

static gboolean on_silence(void *sandbox)
{
	g_autoptr(GError) error = NULL;

	give_up(sandbox, "does not answer", &error);
	pass_on(sandbox, error);
	return G_SOURCE_REMOVE;
}

static void listen_for_reply(struct sandbox *sandbox)
{
	struct helper *helper = sandbox->state;

	stop_listening(helper);
	if (helper->answers.length == 0)
		return;
	helper->watch = g_unix_fd_add(helper->control, G_IO_IN, on_message, sandbox);
	helper->silence = g_timeout_add(SILENCE_MS, on_silence, sandbox);
}

void provider_await(struct sandbox *sandbox, backend_answer *answer)
{
	struct helper *helper = sandbox->state;

	g_queue_push_tail(&helper->answers, answer);
	listen_for_reply(sandbox);
}

static bool spawn_helper(struct sandbox *sandbox, struct helper *helper, GError **error)
{
	BOX_AUTO_FD int stream = -1, control = -1;

	return box_socket_pair(SOCK_STREAM, &sandbox->stream, &stream, error) &&
	       box_socket_pair(SOCK_STREAM, &helper->control, &control, error) &&
	       box_spawn(&(struct box_spawning){ (const char *[]){ sandbox->backend->helper, NULL },
						 BOX_SPAWN_FDS(stream, stream,
							       STDERR_FILENO, [PROVIDER_CONTROL] = control),
						 .code = BOX_BACKEND_UNAVAILABLE },
			 &sandbox->pid, error);
}

bool provider_start(struct sandbox *sandbox, GError **error)
{
	struct helper *helper = sandbox->state = g_new0(struct helper, 1);

	helper->control = -1;
	return spawn_helper(sandbox, helper, error) &&
	       ask(sandbox,
		   json_pack("{ss so ss ss}", "op", "start", "spec", box_spec_to_json(sandbox->spec, BOX_SPEC_PRIVATE),
			     "id", sandbox->id, "scratch_path", sandbox->scratch_path)) &&
	       await_start(sandbox, helper->control, error);
}

bool provider_listen(struct sandbox *sandbox, char **places, GError **error)
{
	const struct helper *helper = sandbox->state;

	return ask(sandbox, json_pack("{ss so}", "op", "listen", "places", box_json_from_strv(places))) &&
	       await_start(sandbox, helper->control, error);
}

bool provider_add_mount(struct sandbox *sandbox, const struct box_mount *mount, GError **error G_GNUC_UNUSED)
{
	return ask(sandbox, json_pack("{ss so}", "op", "add_mount", "mount", box_mount_to_json(mount)));
}

bool provider_prepare(struct sandbox *sandbox, struct box_launch *launch G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	return ask(sandbox, json_pack("{ss sO}", "op", "prepare", "protected", sandbox->spec->protected));
}

void provider_describe(const struct sandbox *sandbox, json_t *description)
{
	const struct helper *helper = sandbox->state;

	json_object_update_new(description, json_deep_copy(helper->description));
}

void provider_explain_loss(struct sandbox *sandbox, GError **error G_GNUC_UNUSED)
{
	ask(sandbox, json_pack("{ss}", "op", "explain_loss"));
}

/* The helper has exited, so nothing here waits. */
static void read_last_words(struct sandbox *sandbox, int control)
{
	while (!sandbox->unsaved && poll(&(struct pollfd){ control, POLLIN, 0 }, 1, 0) > 0) {
		enum box_frame_type type;
		json_auto_t *message = message_receive(control, &type);

		if (!message)
			return;
		if (json_object_get(message, "unsaved"))
			box_error_from_json(json_object_get(message, "unsaved"), &sandbox->unsaved);
	}
}

void provider_stop(struct sandbox *sandbox)
{
	struct helper *helper = sandbox->state;

	stop_listening(helper);
	g_queue_clear(&helper->answers);
	/* One that was stopped could not clean up. */
	if (sandbox->pid > 0)
		kill(sandbox->pid, SIGCONT);
	shutdown(helper->control, SHUT_WR);
	if (sandbox->pid > 0) {
		BOX_AUTO_FD int process = (int)syscall(SYS_pidfd_open, sandbox->pid, 0);

		if (process >= 0 &&
		    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ process, POLLIN, 0 }, 1, CLEAN_UP_MS)) <= 0)
			kill(sandbox->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(sandbox->pid, NULL, 0));
	}
	read_last_words(sandbox, helper->control);
	box_close_fd(&helper->control);
	json_decref(helper->description);
	g_free(helper);
}
