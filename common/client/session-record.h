/*
 * What each session was made as, in <host_root>/.box/sessions, so that it outlasts its keeper. A record is the public
 * JSON of a spec, with `version`, `automatic`, `directories` (see box_spec_identify) and `started`, which says that
 * the session has had processes. docs/architecture.md has the rest.
 */
#pragma once

#include "common/spec/spec.h"

#define BOX_RECORD_SUFFIX ".json"
#define BOX_SKILLS_SUFFIX ".skills" /* see common/skills/activation.h */

/* The path of one of the session's files, in the directory of records. */
char *box_record_path(const struct box_spec *spec, const char *suffix);
/* Opens that directory, and locks it until the descriptor is closed. */
int box_records_lock(const struct box_spec *spec, GError **error);

/* Sets *record, to NULL if there is none. Fails if it is damaged, or was dropped and the spec cannot replace it. */
bool box_record_load(const struct box_spec *spec, json_t **record, GError **error);

/* Whether the record is of a session on the spec's workspace. The spec has been identified. */
bool box_record_has_workspace(const json_t *record, const struct box_spec *spec);

/* For the session's keeper. */
bool box_record_save_started(const struct box_spec *spec, GError **error);
/* For a tool that needs no sandbox. *lost is set, once, if the session has lost its processes. */
bool box_record_save_asleep(const struct box_spec *spec, bool *lost, GError **error);

/* Keeps a warning for whoever next uses the session, unless that has been stopped. Taking it gives it once, or NULL. */
void box_record_leave_notice(const struct box_spec *spec, const char *text);
char *box_record_take_notice(const struct box_spec *spec);

/* Keeps the number of records bounded. */
void box_records_prune(const struct box_spec *spec);

/* Removes all that is kept about the spec's session, its activated skills too. Returns whether there was any. */
bool box_record_forget(const struct box_spec *spec);
/* The same for every session of the spec's tenant or, if it has none, of every tenant. */
void box_records_forget_all(const struct box_spec *spec);

/* The records that can be read, each with its `last_used_at`. */
json_t *box_records_list(const struct box_spec *spec);
