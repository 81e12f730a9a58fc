#include "common/options/main.h"
#include "box-langbot/cli/commands.h"

static const struct box_command *const commands[] = {
	&langbot_serve_command,
	&langbot_run_command,
	NULL,
};

int main(int argc, char **argv)
{
	return box_main("langbot", commands, argc, argv);
}
