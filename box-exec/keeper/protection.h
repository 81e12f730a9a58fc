/* Tells a command's caller what protection has refused or undone, and how to lift it. */
#pragma once

#include "box-exec/keeper/state.h"

/* The kernel tells only the command of a refusal, so its output is the one sign of it. */
void protection_take_output(struct command *command, const char *bytes, size_t length);

/* For a command that has ended: undoes what it must, and sets command->protection_notice. */
void protection_conclude(struct command *command);
