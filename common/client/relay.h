/* Runs a job in the foreground: joins it to this process's standard streams, terminal and signals. */
#pragma once

#include "common/client/job.h"

struct box_relay {
	bool tty;      /* the job has a pty, so our terminal is made raw and its size is followed */
	bool no_input; /* stdin is left unread, and the job's is empty */
	bool attached; /* the job is a named process, which our signals are not meant for */
	bool server;   /* SIGINT ends the job too, and when nobody reads our stdout it gets TERM before KILL */

	/* Each may be NULL. `output` and `notice` take the place of stdout and stderr. */
	void (*output)(void *user, int stream, const char *bytes, size_t length);
	void (*output_ended)(void *user);
	void (*notice)(void *user, const char *text);
	/* Sees each piece of stdin once it is on its way, and an empty one at the end. */
	void (*input)(void *user, const char *bytes, size_t length);
	void *user;

	bool stdout_closed; /* set if the job was ended because nobody reads our stdout */
};

/* Returns the keeper's reply. */
json_t *box_relay_run(const struct box_request *request, struct box_relay *relay, GError **error);

/* These three are for while it runs. The first blocks, but signals are still forwarded. */
void box_relay_write(int stream, const char *bytes, size_t length);
/* Adds to the job's input, unless that has ended or is full. */
void box_relay_send(const char *bytes, size_t length);
/* Sends the job TERM, and then KILL. */
void box_relay_end(void);

/* The size of our terminal, or else 24 by 80. */
void box_terminal_size(guint16 *rows, guint16 *columns);

/* The exit status that stands for a command's result. */
int box_result_status(const json_t *result);
