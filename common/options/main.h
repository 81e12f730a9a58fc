/* From a command line to an exit status. */
#pragma once

#include "common/options/flags.h"

/* If a program sets this, it is called when a command has run. */
extern void (*box_after_command)(const struct box_flags *flags, const struct box_command *command, char **arguments,
				 const GError *error);

/*
 * The main function of every program. The dispatcher passes the verb as argv[0]; run as box-VERB, the verb is
 * `own_verb`. `commands` ends with NULL.
 */
int box_main(const char *own_verb, const struct box_command *const *commands, int argc, char **argv);
