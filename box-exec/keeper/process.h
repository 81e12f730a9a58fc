/* Named processes. They outlive their clients, and the newest of their output is kept. */
#pragma once

#include "box-exec/keeper/state.h"

struct command *process_start(const json_t *request, struct box_launch *launch, GError **error);
bool process_attach(struct client *client, const char *name, GError **error);
bool process_logs(struct client *client, const char *name, GError **error);
/* For a background process: types the request's `input`, or with `end` ends it, and then serves its logs. */
bool process_steer(struct client *client, const char *name, GError **error);
bool process_kill(struct client *client, const char *name, GError **error);
void process_take_output(struct process *process, int stream, const char *bytes, size_t length);
/* Takes box-init's answer about the oldest input that awaits one. False if none does. */
bool process_take_prompt(struct process *process, bool is_password);
void process_finish(struct process *process);
json_t *processes_describe(void);
void processes_free(void);
