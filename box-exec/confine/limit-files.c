#include "box-exec/confine/limit-files.h"

#include "box-exec/confine/detached-mount.h"
#include "box-exec/confine/file-list.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PLACE "sys/fs/cgroup"
#define CONTROLLER_TABLE "cgroup.table"

enum {
	CPU_PERIOD_US = 100000
};

/* /proc/cgroups as it is under cgroup v2, which is how a JVM tells the versions apart. */
static const char controller_table[] = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
				       "cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nblkio\t0\t1\t1\n"
				       "memory\t0\t1\t1\npids\t0\t1\t1\n";

G_GNUC_PRINTF(3, 4) static void add_text(GPtrArray *files, const char *name, const char *format, ...)
{
	GString *text = g_string_new(NULL);
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	file_list_add(files, name, S_IFREG, text);
}

static bool write_texts(const struct box_spec *spec)
{
	g_autoptr(GPtrArray) files = file_list_new();
	gint64 bytes = MIN(spec->memory_mb, G_MAXINT64 >> 20) << 20;

	add_text(files, CONTROLLER_TABLE, "%s", controller_table);
	add_text(files, "cgroup.controllers", "cpu memory pids\n");
	add_text(files, "cpu.max", "%.0f %d\n", MAX(MIN(spec->cpus, 1e6) * CPU_PERIOD_US, 1), CPU_PERIOD_US);
	add_text(files, "memory.max", "%" G_GINT64_FORMAT "\n", bytes);
	add_text(files, "memory.high", "max\n");
	add_text(files, "pids.max", "%" G_GINT64_FORMAT "\n", spec->pids);
	/* Node looks for these where /proc/self/cgroup shows v1. */
	add_text(files, "memory/memory.limit_in_bytes", "%" G_GINT64_FORMAT "\n", bytes);
	add_text(files, "memory/memory.soft_limit_in_bytes", "%" G_GINT64_FORMAT "\n", bytes);
	return file_list_write(files, AT_FDCWD, PLACE);
}

static bool replace_controller_table(void)
{
	if (access("proc/cgroups", F_OK) < 0)
		return true;
	BOX_AUTO_FD int table = mount_tree_open(AT_FDCWD, PLACE "/" CONTROLLER_TABLE, TREE_READ_ONLY);

	return table >= 0 && mount_tree_move(table, AT_FDCWD, "proc/cgroups");
}

static int open_cgroup2(void)
{
	BOX_AUTO_FD int context = (int)syscall(SYS_fsopen, "cgroup2", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, TREE_READ_ONLY | MOUNT_ATTR_NOEXEC);
}

static bool holds_limits(int cgroup)
{
	return faccessat(cgroup, "memory.max", F_OK, 0) == 0 && faccessat(cgroup, "cpu.max", F_OK, 0) == 0;
}

/*
 * Runtimes look in /proc/self/mountinfo for a cgroup file system before they read anything. So the real one is always
 * mounted, and unless it is the sandbox's own, the texts cover it. A kernel that refuses it leaves just the texts.
 */
static bool mount_cgroup2(bool in_cgroup)
{
	BOX_AUTO_FD int cgroup = open_cgroup2();

	if (cgroup < 0)
		return true;
	if (in_cgroup && holds_limits(cgroup))
		return mount_tree_move(cgroup, AT_FDCWD, PLACE);
	BOX_AUTO_FD int texts = mount_tree_open(AT_FDCWD, PLACE, TREE_READ_ONLY);

	return texts >= 0 && mount_tree_move(cgroup, AT_FDCWD, PLACE) && mount_tree_move(texts, AT_FDCWD, PLACE);
}

bool limit_files_mount(const struct box_spec *spec, bool in_cgroup, GError **error)
{
	return (write_texts(spec) && replace_controller_table() && mount_cgroup2(in_cgroup)) ||
	       box_fail_errno(error, "cannot put /" PLACE " in the sandbox");
}
