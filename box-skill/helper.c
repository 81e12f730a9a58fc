#include "box-skill/helper.h"

#include "common/base/file.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_REPORT = 1 << 20
};

bool helper_run(const char **words, int file, GError **error)
{
	const char *name = words[0];
	BOX_AUTO_FD int output = -1;
	int status = -1;
	GPid pid;

	signal(SIGCHLD, SIG_DFL); /* if the caller left it ignored, there would be no status to wait for */
	if (!box_spawn(&(struct box_spawning){ words, BOX_SPAWN_FDS(-1, -1, STDERR_FILENO, file), .output = &output },
		       &pid, error))
		return false;
	g_autoptr(GString) report = box_read_all(output, MAX_REPORT);

	box_close_fd(&output);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (status == 0)
		return true;
	json_auto_t *failure = report ? json_loads(report->str, 0, NULL) : NULL;

	if (failure)
		return box_error_from_json(failure, error);
	return box_fail(error, BOX_FAILED, NULL, "%s ended without an answer: %s", name,
			WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : "it failed");
}

bool helper_download(const char *url, int file, GError **error)
{
	return helper_run((const char *[]){ "box-skill-fetch", url, NULL }, file, error);
}

bool helper_download_lfs(const char *repository, const char *oid, const char *size, int file, GError **error)
{
	return helper_run((const char *[]){ "box-skill-fetch", "lfs", repository, oid, size, NULL }, file, error);
}

bool helper_pack(int package, const char *path, const char *name, const char *output, GError **error)
{
	return helper_run((const char *[]){ "box-skill-archive", "pack", path, name, output, NULL }, package, error);
}
