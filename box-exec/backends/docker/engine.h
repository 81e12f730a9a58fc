/* The Engine API of Docker or Podman. After engine_find, any thread may make calls. */
#pragma once

#include "common/base/fetch.h"

typedef struct engine_call {
	const char *method;
	const json_t *json; /* the body, or */
	GBytes *tar;
	/* If given, it gets each line of a successful answer, and the call has no deadline. False ends the call. */
	bool (*line)(const json_t *line, void *user);
	void *user;
	long patience_sec;  /* 0 for the usual */
	const char *header; /* a whole line, or NULL */

	long status; /* 0 without an answer */
	json_t *answer;
	GHashTable *headers; /* by their names in lower case */
} EngineCall;

void engine_call_clear(struct engine_call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EngineCall, engine_call_clear)

/* Finds the engine and agrees on a version of the API, within seconds. */
bool engine_find(GError **error);
const char *engine_address(void);
bool engine_is_podman(void);
void engine_forget(void);

/* Fails without an answer, or with the engine's own message for a status of 400 or more. */
bool engine_call(struct engine_call *call, GError **error, const char *path_format, ...) G_GNUC_PRINTF(3, 4);

/* A connection for curl_easy_send and curl_easy_recv: to a container's stdin, and from its multiplexed output. */
CURL *engine_attach(const char *container, GError **error);
