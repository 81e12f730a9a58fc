/* What the keeper tells box-init about a command: its start, its input, credit for its output, and its end. */
#pragma once

#include "box-exec/keeper/state.h"

struct command *command_start(struct box_launch *launch, double timeout_sec, GError **error);
/* Passes on one of a client's frames. Returns false if it is not about a command. */
bool command_take_frame(struct command *command, const struct box_frame *frame, const char *payload);
/* Lets box-init send more, as far as the output has been taken. */
void command_grant_credit(struct command *command);
/* Signals the tree, with 0 for none, and goes on to TERM and KILL while it lives. */
void command_end(struct command *command, int signal);
/* Starts a command that has waited for a walk of the disk. */
void command_release(struct command *command);
void command_clear_timers(struct command *command);
void command_free(struct command *command);

/* The whole sandbox's, where the keeper imposes the limits; else zeros. */
struct limit_hits command_count_hits(void);
