/* The supervisor's clients. Each has one request at a time; a call's id is also its progress token at the server. */
#pragma once

#include "common/base/error.h"
#include "common/client/link.h"

enum stage {
	UNHEARD, /* or left for the next supervisor */
	AWAITS_START,
	AWAITS_STOP,
	QUEUED,
	SENT,
	ANSWERED,
	WATCHING,
};

struct client {
	struct box_link *link;
	enum stage stage;
	json_t *request; /* until it is sent */
	json_t *call;    /* its method and tool, until it is logged */
	json_t *task;    /* the id of the one whose result it awaits; may be NULL */
	gint64 id, started;
	bool calls_tool, stays;
	double timeout_sec;
	guint timer;
};

/* Takes over the answer. */
void client_reply(struct client *client, json_t *answer);
/* Makes one that has been answered ready for its next request. */
void client_reset(struct client *client);
/* The `closed` handler of its link. */
void client_on_closed(void *user, bool malformed);

/* The handlers are given the new client. */
void clients_add(int fd, const struct box_link_handlers *handlers);
guint clients_count(void);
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
