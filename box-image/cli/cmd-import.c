#include "box-image/cli/commands.h"
#include "box-image/cli/result.h"
#include "box-image/import/import.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/reference.h"

#include <fcntl.h>
#include <unistd.h>

static char *platform;

static const GOptionEntry options[] = {
	BOX_VALUE("platform", 0, &platform, "OS/ARCH", "which image of an index to take, if not this machine's"),
	G_OPTION_ENTRY_NULL,
};

static int open_source(const char *path, GError **error)
{
	BOX_AUTO_FD int fd = g_str_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						    : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		box_fail_errno(error, "cannot open %s", path);
	else if (isatty(fd))
		box_fail(error, BOX_USAGE, "pipe an archive in, or name a file",
			 "an image cannot be read from a terminal");
	else
		return g_steal_fd(&fd);
	return -1;
}

static int run_import(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(BoxReference) reference = { 0 };
	BOX_AUTO_FD int source =
		box_reference_parse(arguments[1], &reference, error) ? open_source(arguments[0], error) : -1;
	g_autoptr(Store) store = source < 0 ? NULL : store_open(error);

	if (!store)
		return 0;
	json_auto_t *image = import_image(store, source, reference.name, platform, error);

	if (image)
		result_print(flags, reference.name, "imported", image);
	else
		g_prefix_error(error, "cannot import %s: ", arguments[0]);
	return 0;
}

const struct box_command image_import_command = {
	.name = "image import",
	.arguments = "FILE|DIR NAME",
	.summary = "Add an image from an OCI layout, its tar, or what docker save writes",
	.options = { options },
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_import,
};
