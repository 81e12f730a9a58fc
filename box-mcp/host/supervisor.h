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
	const char *name, *socket_name;
	json_t *server;  /* its entry in the registry; NULL until the first request */
	GError *unready; /* why no server can be started at all */
	enum server_state state;
	char *session; /* that the server runs in, if it shares one */
	char *version; /* of the protocol, once agreed */
	bool leaving;  /* the supervisor ends when the server is down */
};

extern struct supervisor host;

static inline guint milliseconds(double seconds)
{
	return (guint)MIN(seconds * 1000, G_MAXUINT);
}

/* life.c: starting, stopping and restarting the server */

void life_begin(void);
void life_clear(void);
/* A call needs the server. Fails during a back-off that is too long to wait for. */
bool life_demand(GError **error);
void life_stop(const char *reason);
void life_handshake_done(const char *version);
void life_handshake_failed(const char *reason);
void life_note_success(void);
/* Those of the sandbox that the server last ran in, for the audit log; NULL if they are not known. */
json_t *life_rights(void);
/* An error that reads "the MCP server NAME ...", with its last lines of stderr. */
GError *life_error(enum box_error code, const char *hint, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* input.c: the server's stdin */

struct box_job;

/* Drops what still waits. After NULL, so is whatever is sent. */
void input_connect(struct box_job *job);
/* Takes over the message. */
void input_send(json_t *message);
void input_resume(void);
/* How many bytes wait for the server to read. */
size_t input_backlog(void);

/* handshake.c. Calls take their ids from FIRST_CALL_ID on. */

enum {
	DISCOVER_ID = 1,
	INITIALIZE_ID,
	FIRST_CALL_ID
};

void handshake_begin(bool probe);
void handshake_take(gint64 id, const json_t *response);
void handshake_cancel(void);
/* Gives params the "_meta" that a version calls for, and no other version's. */
void handshake_stamp(json_t *params, const char *version);

/* output.c: what the server writes on stdout */

void output_add(const char *bytes, size_t length);
void output_end(void);

/* clients.c */

void clients_add(int fd);
/* Passes on the calls that wait, as far as the server takes them. */
void clients_advance(void);
/* These do nothing for an id that no client waits for. */
void clients_answer(gint64 id, const char *line, size_t length);
void clients_progress(gint64 id, const json_t *params);
void clients_fail(gint64 id, const GError *error);
bool clients_await(gint64 id);
void clients_fail_all(const GError *error);
/* Answers those who asked for the stop, and hangs up on the rest once they have their replies. */
void clients_dismiss(void);
