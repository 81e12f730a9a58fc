/* The life of commands: what the keeper asks of them, and their ends. */
#pragma once

#include "box-exec/init/state.h"

extern struct command *commands;
extern uint64_t session_tag;

void commands_handle(const struct box_frame *frame, const char *payload);
void commands_reap(void);
void commands_forget_finished(void);
