/* Each command's line in the audit log. The keeper writes it, since only the keeper is sure to see the end. */
#pragma once

#include "box-exec/keeper/state.h"

/* An entry may be NULL. */

struct audit_entry *audit_entry_new(const json_t *request, const struct box_launch *launch);
void audit_entry_free(struct audit_entry *entry);
void audit_note_checkpoint(struct audit_entry *entry, const char *id);
void audit_refusal(const struct audit_entry *entry, const GError *error);
/* A named process may run for days, so its start has a line too. */
void audit_start(const struct audit_entry *entry);
/* What a model has typed into a process; NULL for a password. */
void audit_input(const char *process, char *text, const char *checkpoint);
void audit_end(struct command *command);
/* For the commands that the end of the sandbox cuts short. */
void audit_end_all(void);
