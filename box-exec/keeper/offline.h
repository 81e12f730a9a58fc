/* Notices that a command failed after trying a network that is off. The kernel's counters tell, whatever it printed. */
#pragma once

#include "box-exec/keeper/state.h"

/* Call this as each command exits. */
void offline_note_exit(struct command *command);

/* Sets the sentence "network_notice" in the result of such a command. */
void offline_describe(const struct command *command, json_t *result);
