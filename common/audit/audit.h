/* The audit log: one JSON line for each thing that was done. docs/audit.md gives the format. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

enum {
	BOX_AUDIT_VERSION = 1,
	BOX_AUDIT_FILE_BYTES = 16 << 20, /* a line that would take the file past this starts a new one */
	BOX_AUDIT_FILES = 8,
	BOX_AUDIT_TEXT_BYTES = 4096,         /* of each string in a line */
	BOX_AUDIT_COMMAND_BYTES = 256 << 10, /* a longer command goes on in further lines */
	BOX_AUDIT_LIST_LENGTH = 64,
};

/*
 * Appends a line, unless the spec has the log off. The spec gives the tenant, session and rights. `kind` is command,
 * file, skill, mcp or network. `fields` is taken over, masked, and cut to the limits above. It has
 * an "outcome": ok or failed, say, and for the network allowed or refused, beside "host", "port" and any "reason".
 * A failure is a warning on stderr. Do not call this while a BoxWorkspace is open.
 */
void box_audit(const struct box_spec *spec, const char *kind, json_t *fields);

/* The same where there is a config and no spec. The tenant and the session may be NULL. */
void box_audit_in(const char *tenant, const char *session, const char *kind, json_t *fields);

/* For a process that works with one spec: box_audit_in then takes from it whatever it is not told. */
void box_audit_set_scope(const struct box_spec *spec);
bool box_audit_has_scope(void);

/* Whether this process has had a line to write. */
bool box_audit_has_written(void);

/* The fields that give a spec's workspace and rights. */
json_t *box_audit_rights(const struct box_spec *spec);

/* What was asked of a command, without the variables' values and the files that it surely only carries. */
json_t *box_audit_command(const struct box_launch *launch);
char *box_audit_command_text(const struct box_launch *launch);

/* Adds the outcome to `fields`, and returns them: ok, or failed with the error's code and message. */
json_t *box_audit_outcome(json_t *fields, const GError *error);

/* The same for a command that box would not or could not start. */
json_t *box_audit_refused(json_t *fields, const GError *error);

/* Why a line was lost since the last call, or NULL. For a process whose stderr nobody reads. */
char *box_audit_take_failure(void);

/* Makes the log's directory, if it is missing. */
bool box_audit_prepare(const char *private_path, GError **error);

/* Writers hold an exclusive flock on this directory. In it, the file of age 0 is the one that grows. */
char *box_audit_directory(const char *private_path);
char *box_audit_file_name(int age);
