/* Requests to a hosted server, which is started on first use and shared. They are served by the default main loop. */
#pragma once

#include "common/options/flags.h"

/* Of the flags, --tenant and --config count. They must outlast the call. */
struct hosted_call;

/* Beside the "result" of a response: whether the server has resources, so that its links can be read from it. */
#define HOSTED_HAS_RESOURCES "has_resources"

/* What they are given is borrowed. Neither is called from within a function of this header. */
struct hosted_handlers {
	/* May be NULL. The params of a progress notification, with the caller's own token. */
	void (*progress)(void *user, json_t *params);
	/*
	 * May be NULL. A request of the server's, for hosted_answer; with only an "id", it is withdrawn. With this
	 * handler, the result may also be "input_required".
	 */
	void (*question)(void *user, json_t *request);
	/* May be NULL. Those of a log message, if the request named a level. */
	void (*message)(void *user, json_t *params);
	/*
	 * The server's response, which holds "result" or "error"; or else box's own error, which names the server and
	 * has its last lines of stderr. The call is freed by then.
	 */
	void (*finished)(void *user, json_t *response, const GError *error);
	/* The process will make more calls, so the connection is kept for the next. */
	bool stays;
};

/*
 * Params and results are in the form that the eras share: whatever the server's own era adds is added and taken away
 * on the way. A timeout of 0 means the server's own; it counts from when the server has started. A list gives
 * every page at once, and a tool that runs only as a task gives the task's result.
 */
struct hosted_call *hosted_request(const struct box_flags *flags, const char *name, const char *method, json_t *params,
				   double timeout_sec, const struct hosted_handlers *handlers, void *user,
				   GError **error);

/* Takes over the response. */
void hosted_answer(struct hosted_call *call, json_t *response);

/* Tells the server, and frees the call. `finished` is not called. */
void hosted_cancel(struct hosted_call *call);

/* A connection to its supervisor, or -1 if it has none. */
int hosted_connect(const struct box_flags *flags, const char *name);

/* The functions below run the main loop until they have their answer. */

/* The server's result. Its refusal is an error too. `progress` may be NULL. */
json_t *hosted_ask(const struct box_flags *flags, const char *name, const char *method, json_t *params,
		   double timeout_sec, void (*progress)(void *user, json_t *params), GError **error);

/* Starts it now, whatever the back-off. Returns {"ok", "name", "protocol_version"}. */
json_t *hosted_start(const struct box_flags *flags, const char *name, GError **error);

/* Returns once its processes are gone. A server that is not running is no error. */
bool hosted_stop(const struct box_flags *flags, const char *name, GError **error);

/* Every server of this user's or, with --tenant, of that tenant's. */
bool hosted_stop_all(const struct box_flags *flags, GError **error);

/* "stopped", "starting", "running", "stopping", or "failed" during a back-off. It starts nothing. Never freed. */
const char *hosted_state(const struct box_flags *flags, const char *name);

/* The log as it is stored: UTF-8 with control characters escaped. Empty for a server that has never run. */
char *hosted_read_log(const char *name, const char *tenant_flag, GError **error);
void hosted_remove_log(const char *name, const char *tenant_flag);
