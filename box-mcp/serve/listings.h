/* The hosted servers' lists, gathered for a client. */
#pragma once

#include "box-mcp/serve/request.h"

enum list_kind {
	LIST_TOOLS,
	LIST_PROMPTS,
	LIST_RESOURCES,
	LIST_TEMPLATES,
	LIST_KINDS,
};

/*
 * Asks every server that is on offer, and calls `listed` once each has answered or had its time. Given a server's name,
 * it asks only that one, and waits as long as a call would.
 */
void listings_refresh(struct request *request, enum list_kind kind, const char *server,
		      void (*listed)(struct request *request));

/* Ends the request with box's own items, which this takes over, and then the servers'. */
void listings_answer(struct request *request, enum list_kind kind, json_t *own);

/* {OFFERED: OWN}: the names or URIs that a server last listed. Borrowed, and may be NULL. */
json_t *listings_names(enum list_kind kind, const char *server);

/* Whether the server last listed this tool as one that runs only as a task. */
bool listings_needs_task(const char *server, const char *tool);

void listings_stop(void);
