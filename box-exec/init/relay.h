/* A command's three streams, each with flow control of its own. */
#pragma once

#include "box-exec/init/state.h"

#include <poll.h>

void relay_release_memory(struct command *commands);
void relay_queue_input(struct command *command, const char *bytes, size_t length);
void relay_end_input(struct command *command);
void relay_report_prompt(const struct command *command);
/* Fills in, and later acts on, three entries of a poll set. */
void relay_want(const struct command *command, struct pollfd *fds);
void relay_serve(struct command *command, const struct pollfd *fds);
/* The command has exited: takes no more input, and sends what it left in its pipes. */
void relay_start_draining(struct command *command);
