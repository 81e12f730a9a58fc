#include "common/options/main.h"
#include "box-checkpoint/cli/commands.h"

static const struct box_command *const commands[] = {
	/* clang-format off */
	&checkpoint_save_command,
	&checkpoint_list_command,
	&checkpoint_diff_command,
	&checkpoint_restore_command,
	&checkpoint_remove_command,
	&checkpoint_prune_command,
	&checkpoint_verify_command,
	NULL,
	/* clang-format on */
};

int main(int argc, char **argv)
{
	return box_main("checkpoint", commands, argc, argv);
}
