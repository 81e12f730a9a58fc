#include "box-checkpoint/cli/commands.h"

const GOptionEntry checkpoint_options[] = { BOX_WORKSPACE_OPTION, G_OPTION_ENTRY_NULL };
