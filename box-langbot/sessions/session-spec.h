/* What LangBot calls a Spec: a session as it should be, and perhaps a command to run in it. */
#pragma once

#include "box-langbot/rpc/call.h"
#include "common/spec/launch.h"
#include "common/spec/spec.h"

enum {
	SESSION_USUAL_TIMEOUT_SEC = 30
};

typedef struct session_spec {
	struct box_spec *spec; /* without its workspace, until session_spec_make_workspace */
	char *host_path;       /* NULL when none is to be mounted */
	json_t *fixed_fields;  /* the fields that a session keeps for life, as LangBot names and sent them */
	struct box_launch launch;
	gint64 timeout_sec;
} SessionSpec;

/* Checks the fields and the extra mounts, and changes nothing on disk. `wanted` starts as zeros. */
bool session_spec_read(struct session_spec *wanted, const struct call *call, GError **error);

/* Checks host_path, and creates it if it is missing. */
bool session_spec_make_workspace(struct session_spec *wanted, GError **error);

/* For a request to the running session: the fields that bring its mounts in line with `wanted`. */
json_t *session_spec_mount_fields(const struct session_spec *wanted);

void session_spec_clear(struct session_spec *wanted);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SessionSpec, session_spec_clear)
