/* box session cp */
#include "box-exec/cli/commands.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/download.h"
#include "common/settings/config.h"
#include "common/settings/history.h"
#include "common/settings/layout.h"
#include "common/spec/spec.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

/* Both a session's name and a path may hold colons. */
static const char *find_separator(const char *source)
{
	const char *before_absolute = strstr(source, ":/");

	return before_absolute ? before_absolute : strchr(source, ':');
}

static char *choose_destination(const char *given, const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	bool is_directory = g_str_has_suffix(given, "/") || g_file_test(given, G_FILE_TEST_IS_DIR);

	return is_directory ? g_build_filename(given, name, NULL) : g_strdup(given);
}

/* Whoever may read a program may run it. */
static bool make_executable(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && fchmod(fd, (st.st_mode & 0777) | (st.st_mode & 0444) >> 2) == 0;
}

/* What was checked is opened without symlinks, since the session's commands may be swapping them. */
static int open_directory_of(const char *destination, GError **error)
{
	g_autofree char *path = g_path_get_dirname(destination);
	g_auto(BoxRoute) route = box_route_trace(path);
	g_autofree char *cause = box_history_explain_link(&route);

	if (cause) {
		box_fail(error, BOX_OUTSIDE_WORKSPACE, BOX_OWN_LINK_HINT, "cannot write %s: %s", destination, cause);
		return -1;
	}
	int fd = box_openat2(AT_FDCWD, route.resolved, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		box_fail_errno(error, "cannot write %s", destination);
	return fd;
}

/*
 * The rename keeps the old file if the copy fails. It also replaces a symlink and does not follow it, since a command
 * may have left that in the workspace.
 */
static bool copy_to_file(struct box_download *download, const char *destination, GError **error)
{
	BOX_AUTO_FD int directory = open_directory_of(destination, error);
	g_autofree char *name = g_path_get_basename(destination);
	g_autofree char *draft = g_strdup_printf(".box-cp-%08x", g_random_int());
	struct stat old;

	if (directory < 0)
		return false;
	bool exists = fstatat(directory, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISLNK(old.st_mode);

	if (exists && !S_ISREG(old.st_mode))
		return box_fail(error, BOX_NOT_A_FILE, "give - for standard output",
				"%s is there already, and is not a regular file", destination);
	BOX_AUTO_FD int fd = download->to =
		openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);

	if (fd < 0)
		return box_fail_errno(error, "cannot write %s", destination);
	if (box_download(download, error)) {
		if ((download->kind != BOX_DOWNLOAD_PROGRAM || make_executable(fd)) && fsync(fd) == 0 &&
		    renameat(directory, draft, directory, name) == 0)
			return true;
		box_fail_errno(error, "cannot write %s", destination);
	}
	unlinkat(directory, draft, 0);
	return false;
}

static int run_cp(const struct box_flags *flags, char **arguments, GError **error)
{
	const char *separator = find_separator(arguments[0]);
	bool to_stdout = g_str_equal(arguments[1], "-");

	if (!separator || !separator[1] || !*arguments[1])
		return box_fail(error, BOX_USAGE, "as in `box session cp dev:/tmp/out.log .`",
				"box session cp needs NAME:PATH and then a place on this machine");
	if (to_stdout && flags->json)
		return box_fail(error, BOX_USAGE, NULL, "--json and the file cannot both go to standard output");
	g_autofree char *name = g_strndup(arguments[0], separator - arguments[0]), *tenant = NULL;
	g_autofree char *destination = choose_destination(arguments[1], separator + 1);

	if (!box_config_require_enabled("copying files", error) || !box_check_session_name(name, error) ||
	    !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	struct box_download download = { tenant, name, separator + 1, .to = STDOUT_FILENO };

	if (to_stdout)
		box_download(&download, error);
	else if (copy_to_file(&download, destination, error) && flags->json)
		box_json_print_new(json_pack("{sb so}", "ok", true, "path", box_json_text(destination)));
	return 0;
}

const struct box_command session_cp_command = {
	.name = "session cp",
	.arguments = "NAME:PATH DEST",
	.summary = "Copy a file out of a running session",
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_cp,
};
