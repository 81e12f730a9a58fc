#include "common/options/main.h"
#include "box-image/cli/commands.h"

static const struct box_command *const commands[] = {
	/* clang-format off */
	&image_pull_command,
	&image_import_command,
	&image_commit_command,
	&image_list_command,
	&image_show_command,
	&image_remove_command,
	&image_prune_command,
	NULL,
	/* clang-format on */
};

int main(int argc, char **argv)
{
	return box_main("image", commands, argc, argv);
}
