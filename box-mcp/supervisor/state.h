/* What the files of a supervisor share. It has one server, with one entry, for its whole life. */
#pragma once

#include "common/base/error.h"

enum server_state {
	SERVER_DOWN,
	SERVER_STARTING,
	SERVER_RUNNING,
	SERVER_STOPPING,
};

struct supervisor {
	char *name, *socket_name, *tenant;
	json_t *server;  /* its entry in the registry; NULL until the first request */
	GError *unready; /* why no server can be started at all */
	enum server_state state;
	char *session;         /* that the server runs in, if it shares one */
	char *version;         /* of the protocol, once agreed */
	json_t *capabilities;  /* that the server has declared */
	struct box_spec *spec; /* that it last ran with */
	guint failures;        /* in a row */
	bool leaving;          /* the supervisor ends when the server is down */
};

extern struct supervisor supervisor;

guint milliseconds(double seconds);

/* Those of the sandbox that the server last ran in, for the audit log; NULL if they are not known. */
json_t *supervisor_rights(void);

/* An error that reads "the MCP server NAME ...", with its last lines of stderr. */
GError *supervisor_error(enum box_error code, const char *hint, const char *format, ...) G_GNUC_PRINTF(3, 4);
