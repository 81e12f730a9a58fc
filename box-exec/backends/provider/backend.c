#include "box-exec/backends/provider/backend.h"

#include "box-exec/backends/provider/message.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"

#include <errno.h>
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
};

static bool keep_waiting(const struct sandbox *sandbox, const char *notice)
{
	return !sandbox->report || sandbox->report(notice);
}

static json_t *await_reply(const struct sandbox *sandbox, int control, GError **error)
{
	const char *program = sandbox->backend->helper;

	for (int silent_ms = 0; silent_ms < SILENCE_MS;) {
		json_auto_t *message = NULL;
		enum box_frame_type type;

		silent_ms += TICK_MS;
		if (poll(&(struct pollfd){ control, POLLIN, 0 }, 1, TICK_MS) > 0) {
			message = message_receive(control, &type);
			if (!message) {
				box_fail(error, BOX_SESSION_LOST, "try again", "%s has ended unexpectedly", program);
				return NULL;
			}
			if (type == BOX_FRAME_REPLY)
				return g_steal_pointer(&message);
			silent_ms = 0;
		}
		if (!keep_waiting(sandbox, box_json_string(message, "text"))) {
			box_fail(error, BOX_SESSION_LOST, NULL, "the sandbox's start was interrupted");
			return NULL;
		}
	}
	box_fail(error, BOX_SESSION_LOST, "try again", "%s does not answer", program);
	return NULL;
}

/* Takes over the request. */
static bool ask(struct sandbox *sandbox, json_t *request, GError **error)
{
	struct helper *helper = sandbox->state;

	/* If this fails, so does reading. */
	message_send(helper->control, BOX_FRAME_REQUEST, request);
	json_decref(request);
	json_auto_t *reply = await_reply(sandbox, helper->control, error);

	if (!reply) {
		/* A late reply must not be taken for the next one's. */
		shutdown(helper->control, SHUT_RDWR);
		return false;
	}
	if (!box_json_bool(reply, "ok"))
		return box_error_from_json(reply, error);
	json_decref(helper->description);
	helper->description = json_incref(json_object_get(reply, "description"));
	sandbox->init = (pid_t)box_json_int(reply, "init");
	return true;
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
			     "id", sandbox->id, "scratch_path", sandbox->scratch_path),
		   error);
}

bool provider_add_mount(struct sandbox *sandbox, const struct box_mount *mount, GError **error)
{
	return ask(sandbox, json_pack("{ss so}", "op", "add_mount", "mount", box_mount_to_json(mount)), error);
}

bool provider_prepare(struct sandbox *sandbox, struct box_launch *launch G_GNUC_UNUSED, GError **error)
{
	return ask(sandbox, json_pack("{ss sO}", "op", "prepare", "protected", sandbox->spec->protected), error);
}

void provider_describe(const struct sandbox *sandbox, json_t *description)
{
	const struct helper *helper = sandbox->state;

	json_object_update_new(description, json_deep_copy(helper->description));
}

void provider_explain_loss(struct sandbox *sandbox, GError **error)
{
	ask(sandbox, json_pack("{ss}", "op", "explain_loss"), error);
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
