#include "box-exec/confine/image.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	CHECK_INTERVAL_MS = 200,
	LONGEST_LINE = 1024,
	LARGEST_ANSWER = 1 << 20,
};

static bool report(const struct sandbox *sandbox, const char *notice)
{
	return !sandbox->report || sandbox->report(notice);
}

/* Each write to the socket is a line of progress. Returns false if nobody waits for the image any more. */
static bool relay_progress(const struct sandbox *sandbox, int progress)
{
	char line[LONGEST_LINE];

	for (bool wanted = true; wanted;) {
		if (poll(&(struct pollfd){ progress, POLLIN, 0 }, 1, CHECK_INTERVAL_MS) <= 0) {
			wanted = report(sandbox, NULL);
			continue;
		}
		ssize_t length = read(progress, line, sizeof(line) - 1);

		if (length <= 0)
			return true;
		line[length] = '\0';
		wanted = report(sandbox, *g_strstrip(line) ? line : NULL);
	}
	return false;
}

static bool read_answer(int answer, const char *image, GError **error)
{
	g_autoptr(GString) text = lseek(answer, 0, SEEK_SET) == 0 ? box_read_all(answer, LARGEST_ANSWER) : NULL;
	json_auto_t *reply = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;
	const char *cause = box_json_string(reply, "error");

	if (box_json_bool(reply, "ok"))
		return true;
	if (!cause)
		return box_fail(error, BOX_BAD_IMAGE, "try `box image pull`", "the pull of %s was stopped", image);
	return box_fail(error, BOX_BAD_IMAGE, box_json_string(reply, "hint") ?: "check --image or box.local.image",
			"%s", cause);
}

/* The caller's settings may have come from a flag or from LangBot, which box-image would not see. */
static char **new_environment(const struct box_spec *spec)
{
	g_autofree char *mirrors = box_json_join(json_object_get(spec->settings, "images.mirrors"), ",");
	g_autofree char *host_root = g_path_get_dirname(spec->private_path);
	char **env = g_environ_setenv(g_get_environ(), "BOX__LOCAL__HOST_ROOT", host_root, TRUE);

	return *mirrors ? g_environ_setenv(env, "BOX__IMAGES__MIRRORS", mirrors, TRUE) : env;
}

static bool pull(const struct sandbox *sandbox, GError **error)
{
	const char *image = sandbox->spec->image;
	g_auto(GStrv) env = new_environment(sandbox->spec);
	g_autofree char *notice = g_strconcat("pulling ", image, NULL);
	BOX_AUTO_FD int answer = memfd_create("pull", MFD_CLOEXEC);
	BOX_AUTO_FD int ours = -1, theirs = -1;
	pid_t pid;

	if (answer < 0)
		return box_fail_errno(error, "cannot make a file for the pull's result");
	if (!box_socket_pair(SOCK_SEQPACKET, &ours, &theirs, error))
		return false;
	struct box_spawning spawn = {
		(const char *[]){ "box-image", "pull", "--json", "--progress", "--", image, NULL },
		env,
		BOX_SPAWN_FDS(-1, answer, theirs),
		.death_signal = SIGKILL,
	};

	if (!box_spawn(&spawn, &pid, error))
		return false;
	box_close_fd(&theirs);
	if (!report(sandbox, notice) || !relay_progress(sandbox, ours))
		kill(pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return read_answer(answer, image, error);
}

bool image_obtain(struct sandbox *sandbox, GError **error)
{
	const struct box_spec *spec = sandbox->spec;
	g_autoptr(GError) failure = NULL;

	if (!spec->image || sandbox->image)
		return true;
	g_autofree char *store = box_images_path_in(spec->private_path);

	sandbox->image = box_image_hold(store, spec->image, &failure);
	if (sandbox->image)
		return true;
	if (!box_error_is(failure, BOX_NOT_FOUND)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	return spec->trial || (pull(sandbox, error) && (sandbox->image = box_image_hold(store, spec->image, error)));
}
