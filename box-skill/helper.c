#include "box-skill/helper.h"

#include "common/base/spawn.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

bool helper_run(const char **words, int file, GError **error)
{
	struct box_spawning spawn = { words, BOX_SPAWN_FDS(-1, -1, STDERR_FILENO, file) };
	int status;

	signal(SIGCHLD, SIG_DFL); /* if the caller left it ignored, there would be no status to wait for */
	g_autoptr(GString) report = box_spawn_and_wait(spawn, &status, error);

	if (!report || status == 0)
		return report != NULL;
	json_auto_t *failure = json_loads(report->str, 0, NULL);

	if (failure)
		return box_error_from_json(failure, error);
	return box_fail(error, BOX_FAILED, NULL, "%s ended without an answer: %s", words[0],
			WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : "it failed");
}

bool helper_download(const char *url, int file, GError **error)
{
	return helper_run((const char *[]){ "box-skill-fetch", url, NULL }, file, error);
}
