#include "common/base/child.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its streams are files in memory. Unlike pipes they never block, and nothing that it leaves running holds them up. */
struct box_child {
	char *program;
	GPid pid;
	int output;
	size_t max_output;
	box_child_finished *finished;
	void *user;
};

static json_t *read_output(const struct box_child *child, int status, GError **error)
{
	g_autoptr(GString) text =
		lseek(child->output, 0, SEEK_SET) == 0 ? box_read_all(child->output, child->max_output) : NULL;

	if (!text && errno == EFBIG) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the answer is larger than %zu bytes", child->max_output);
		return NULL;
	}
	json_auto_t *output = text ? json_loadb(text->str, text->len, JSON_ALLOW_NUL, NULL) : NULL;

	if (json_is_object(output))
		return g_steal_pointer(&output);
	if (WIFSIGNALED(status))
		box_fail(error, BOX_FAILED, NULL, "%s was ended by signal %d", child->program, WTERMSIG(status));
	else
		box_fail(error, BOX_FAILED, NULL, "%s exited with status %d and gave no answer", child->program,
			 WEXITSTATUS(status));
	return NULL;
}

static void on_exit_of_child(GPid pid G_GNUC_UNUSED, int status, void *user)
{
	struct box_child *child = user;
	g_autoptr(GError) error = NULL;
	json_auto_t *output = child->finished ? read_output(child, status, &error) : NULL;
	box_child_finished *finished = child->finished;

	user = child->user;
	box_close_fd(&child->output);
	g_free(child->program);
	g_free(child);
	if (finished)
		finished(user, output, error);
}

int box_child_input(const json_t *input)
{
	g_autofree char *text = box_json_dump(input);
	BOX_AUTO_FD int fd = memfd_create("box-input", MFD_CLOEXEC);

	return fd >= 0 && box_write_all(fd, text, strlen(text)) && lseek(fd, 0, SEEK_SET) == 0 ? g_steal_fd(&fd) : -1;
}

/* A keeper blocks SIGTERM, to read it from a descriptor. */
static bool unblock_signals(void *user G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	sigset_t none;

	return sigemptyset(&none) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

/* A server that is killed cannot cancel its children, so the kernel does. */
static bool spawn(const struct box_child_request *request, int input, int output, GPid *pid, GError **error)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	g_strv_builder_add(words, request->program);
	g_strv_builder_addv(words, (const char **)request->arguments);
	g_auto(GStrv) argv = g_strv_builder_end(words);

	return box_spawn(&(struct box_spawning){ (const char *const *)argv, request->env,
						 BOX_SPAWN_FDS(input, output, STDERR_FILENO,
							       request->descriptor ? *request->descriptor : -1),
						 .death_signal = SIGTERM, .prepare = unblock_signals },
			 pid, error);
}

struct box_child *box_child_start(const struct box_child_request *request, box_child_finished *finished, void *user,
				  GError **error)
{
	BOX_AUTO_FD int input = box_child_input(request->input);
	BOX_AUTO_FD int output = input < 0 ? -1 : memfd_create("box-output", MFD_CLOEXEC);
	GPid pid = 0;

	if (output < 0) {
		box_fail_errno(error, "cannot run %s", request->program);
		return NULL;
	}
	if (!spawn(request, input, output, &pid, error))
		return NULL;
	struct box_child *child = g_new(struct box_child, 1);

	*child = (struct box_child){ .program = g_strdup(request->program),
				     .pid = pid,
				     .output = g_steal_fd(&output),
				     .max_output = request->max_output,
				     .finished = finished,
				     .user = user };
	g_child_watch_add(pid, on_exit_of_child, child);
	return child;
}

void box_child_cancel(struct box_child *child)
{
	/* The watch stays, to reap it. */
	child->finished = NULL;
	kill(child->pid, SIGTERM);
}
