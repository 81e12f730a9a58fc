/* One request to a keeper, with the streams that go with it. docs/architecture.md lists the requests. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

struct box_job;

struct box_request {
	const char *op;
	json_t *fields; /* may be NULL; stays the caller's */
	/* With a spec, its sandbox is started unless it is running. Otherwise these name a running session. */
	const struct box_spec *spec;
	const char *tenant, *session;
	const char *socket_name; /* or this does */
	const struct box_launch *launch;
	int (*keeper_main)(void); /* see box_keeper_start_single */

	/* For another program that speaks a keeper's frames at `socket_name`: the whole request, in place of `op`. */
	const char *text;
	/* May be NULL. Starts that program unless it is running, and returns a connection. */
	int (*connect)(void *user, GError **error);
};

/* They are called from the default main loop, and may free the job. All but `finished` may be NULL. */
struct box_job_handlers {
	void (*accepted)(void *user);
	void (*output)(void *user, int stream, const char *bytes, size_t length);
	/* A line about a slow start, in place of the last. An empty one follows when the start is over. */
	void (*notice)(void *user, const char *text);
	void (*aside)(void *user, const char *text, size_t length);
	/* The input that had to wait has been sent. */
	void (*wants_input)(void *user);
	/* With the keeper's reply, or else an error. Nothing is called after it. */
	void (*finished)(void *user, json_t *reply, const GError *error);
	/* Takes the reply unparsed, and must free the job. `finished` is then called only if no reply comes. */
	void (*replied)(void *user, guint32 channel, const char *text, size_t length);
};

struct box_job *box_job_start(const struct box_request *request, const struct box_job_handlers *handlers, void *user,
			      GError **error);

/* A command that is still running is killed; a named process is only detached from. */
void box_job_free(struct box_job *job);

/* Takes all the bytes. Returns false if some have to wait, and then wants_input follows. */
bool box_job_write(struct box_job *job, const char *bytes, size_t length);
/* Closes a command's stdin. From a named process it detaches, and the job finishes. */
void box_job_end_input(struct box_job *job);

void box_job_send_aside(struct box_job *job, const char *text);
/* After `replied`: another request on the same connection. It is not sent again if the peer has gone. */
void box_job_ask_again(struct box_job *job, const char *text);
void box_job_pause_output(struct box_job *job, bool paused);
void box_job_resize(struct box_job *job, guint16 rows, guint16 columns);
void box_job_signal(struct box_job *job, int number);
/* Signals the command's whole tree, and kills what is left of it after 5 s. */
void box_job_end(struct box_job *job, int number);

/* A `notice` handler that writes to stderr, if that is a terminal. */
void box_show_notice(void *user, const char *text);

/* For those who wait for a request's end: its `user`, which starts as zeros, and its `finished`. */
struct box_answer {
	json_t *reply;
	GError *error;
};

void box_answer_take(void *answer, json_t *reply, const GError *error);
/* Runs the main loop until one of the two is set. Returns false after `patience_ms`, unless that is 0. */
bool box_answer_wait(const struct box_answer *answer, guint patience_ms);

/* Makes a request that has no streams, and runs the main loop until the reply, or for `patience_ms` unless 0. */
json_t *box_ask(const struct box_request *request, guint patience_ms, GError **error);

/* The description of every running session. */
json_t *box_list_sessions(GError **error);
