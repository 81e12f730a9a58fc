#include "common/base/file.h"
#include "common/workspace/project.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PROBE_BYTES = 2 << 20, /* XFS wants a few hundred KiB to spare for each new name */
	PROBE_ENTRIES = 4,
};

static bool is_refusal(bool failed)
{
	return failed && (errno == EDQUOT || errno == ENOSPC);
}

/* In a child, which gives up root's exemption. */
static bool cap_refuses(int directory)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	g_autofree char *zeros = g_malloc0(PROBE_BYTES);
	BOX_AUTO_FD int file = openat(directory, "file", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	char name[] = "0";

	if (file < 0 || syscall(SYS_capset, &header, none) < 0)
		return false;
	while (name[0] < '0' + PROBE_ENTRIES && mknodat(directory, name, S_IFREG | 0600, 0) == 0)
		name[0]++;
	return is_refusal(name[0] > '0' && name[0] < '0' + PROBE_ENTRIES) &&
	       box_write_all(file, zeros, PROBE_BYTES / 4) && is_refusal(!box_write_all(file, zeros, PROBE_BYTES));
}

static bool try_cap(int directory)
{
	guint32 id = box_project_unused_id(directory);
	int status = -1;

	if (!id || !box_project_mark(directory, id) ||
	    !box_project_set_limits(directory, id, PROBE_BYTES, PROBE_ENTRIES))
		return false;
	pid_t child = fork();

	if (child == 0)
		_exit(!cap_refuses(directory));
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	return box_project_set_limits(directory, id, 0, 0) && status == 0;
}

bool box_project_probe(const char *private_path, const char *directory, GError **error)
{
	g_autofree char *path = g_build_filename(directory, ".box-probe-XXXXXX", NULL);

	if (!box_project_supported(directory, error))
		return false;
	if (!g_mkdtemp(path))
		return box_fail_errno(error, "cannot make a directory in %s", directory);
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	guint32 inherited = box_project_id_of(fd);
	bool is_foreign = inherited && !box_project_is_own(private_path, inherited), holds = !is_foreign && try_cap(fd);

	box_remove_tree(AT_FDCWD, path);
	if (is_foreign)
		return box_fail(error, BOX_BUSY, "use a directory that is in no other project",
				"%s is already in the project %u", directory, inherited);
	return holds || box_fail(error, BOX_FAILED, "check that the volume has room, and is mounted with prjquota",
				 "a trial quota in %s did not hold", directory);
}
