#include "common/options/main.h"
#include "box-skill/cli/commands.h"

static const struct box_command *const commands[] = {
	/* clang-format off */
	&skill_install_command,
	&skill_list_command,
	&skill_show_command,
	&skill_remove_command,
	&skill_update_command,
	&skill_verify_command,
	&skill_setup_command,
	&skill_check_command,
	&skill_prompt_command,
	&skill_activate_command,
	&call_activate_command,
	&call_register_skill_command,
	&skill_new_command,
	&skill_validate_command,
	&skill_pack_command,
	&skill_request_command,
	NULL,
	/* clang-format on */
};

int main(int argc, char **argv)
{
	return box_main("skill", commands, argc, argv);
}
