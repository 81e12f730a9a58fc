/* Managed processes: a session's named processes, each with a relay. A record outlasts its process for a while. */
#pragma once

#include "box-langbot/sessions/relay.h"

struct process {
	struct session *session;
	char *id;
	json_t *description; /* as LangBot knows a Proc, when last seen */
	struct box_job *job; /* that starts it, stops it or asks why it failed */
	struct relay *relay; /* set from when it has started until it is being stopped */
	GQueue waiting;      /* calls, until it has started or stopped */
	bool exited;
	guint expiry;
};

struct process *process_find(const struct session *session, const char *id);

/* Begins to start one, or fails. The session must have none with that id. */
struct process *process_start(struct session *session, const char *id, const struct box_launch *launch, GError **error);
/* The record goes when it has stopped, which may be before this returns. */
void process_stop(struct process *process);

/* The descriptions by id, brought up to date from the keeper's reply to "show". */
json_t *processes_describe(const struct session *session, const json_t *reply);

/* All that run, or that have exited; and those that run for one tenant. */
guint processes_count(bool exited);
guint processes_count_for(const char *tenant);
