#include "box-checkpoint/diff/hunks.h"

#include "common/base/file.h"
#include "common/base/spawn.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A whole file comes or goes, which takes no search and so no program. */
static GString *whole_text(const GString *text, char sign)
{
	GString *hunk = g_string_new(NULL);
	size_t count = 0;

	for (const char *line = text->str, *end; *line; line = end + (*end == '\n'), count++) {
		end = strchrnul(line, '\n');
		g_string_append_len(g_string_append_c(hunk, sign), line, end - line);
		g_string_append(hunk, *end ? "\n" : "\n\\ No newline at end of file\n");
	}
	g_autofree char *head = g_strdup_printf(sign == '+' ? "@@ -0,0 +1,%zu @@\n" : "@@ -1,%zu +0,0 @@\n", count);

	return count ? g_string_prepend(hunk, head) : hunk;
}

static int memory_file(const GString *text)
{
	BOX_AUTO_FD int fd = memfd_create("text", MFD_CLOEXEC);

	return fd >= 0 && box_write_all(fd, text->str, text->len) ? g_steal_fd(&fd) : -1;
}

/*
 * diff(1) is on every system, whereas the one library that Debian has for this, libgit2, loads Kerberos, SSH and TLS.
 * It is not taken from PATH, which may lead into the workspace. With no environment it speaks English.
 */
static GString *run_diff(int before, int after, GError **error)
{
	const char *program = access("/usr/bin/diff", X_OK) == 0 ? "/usr/bin/diff" : "/bin/diff";
	BOX_AUTO_FD int output = -1;
	const struct box_spawning diff = {
		.argv = (const char *[]){ program, "-a", "-U3", "/proc/self/fd/3", "/proc/self/fd/4", NULL },
		.env = (char *[]){ NULL },
		BOX_SPAWN_FDS(-1, -1, STDERR_FILENO, before, after),
		.output = &output,
	};
	int status = 0;
	pid_t pid;

	if (!box_spawn(&diff, &pid, error)) {
		box_refine(error, BOX_PROGRAM_NOT_FOUND, "install diffutils, or use --name-status");
		return NULL;
	}
	g_autoptr(GString) text = box_read_all(output, G_MAXINT);

	box_close_fd(&output);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	const char *first = text ? strstr(text->str, "\n@@ ") : NULL;

	if (!first || !WIFEXITED(status) || WEXITSTATUS(status) != 1) {
		box_fail(error, BOX_FAILED, NULL, "%s could not compare two texts", program);
		return NULL;
	}
	g_string_erase(text, 0, first + 1 - text->str);
	return g_steal_pointer(&text);
}

GString *hunks_between(const GString *before, const GString *after, GError **error)
{
	if (!before->len || !after->len)
		return after->len ? whole_text(after, '+') : whole_text(before, '-');
	BOX_AUTO_FD int old_fd = memory_file(before), new_fd = memory_file(after);

	if (old_fd >= 0 && new_fd >= 0)
		return run_diff(old_fd, new_fd, error);
	box_fail_errno(error, "cannot hold a text to compare");
	return NULL;
}

guint64 hunks_count(const GString *hunks, char sign)
{
	guint64 count = 0;

	for (size_t i = 1; i < hunks->len; i++)
		count += hunks->str[i] == sign && hunks->str[i - 1] == '\n';
	return count;
}
