/* A hosted server's log: two files of bounded size in box's private directory, named after the server's socket. */
#pragma once

#include "common/base/error.h"

/* For the supervisor, which has one log. The server's entry says what is secret, and must outlive the log. */
bool log_open(const char *socket_name, const json_t *server, GError **error);
void log_close(void);

/* A line of box's own. */
void log_note(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A whole line from the server that is not from its stderr. */
void log_line(const char *source, const char *line, size_t length);

void log_stderr(const char *bytes, size_t length);
void log_end_stderr(void);

/* Appends the last lines of stderr, if there are any, to a message. */
void log_append_tail(GString *message);
void log_forget_tail(void);

/* A copy of the server's words that is fit to show: masked, escaped and short. */
char *log_clean(const char *bytes, size_t length);

/* For everyone else. */
char *log_read(const char *socket_name, GError **error);
void log_remove(const char *socket_name);
