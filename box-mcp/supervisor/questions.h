/*
 * The requests of a server of the legacy era: elicitation, sampling and roots. None says which call raised it, so one
 * is passed on only while all that the server may be working on came from one caller.
 */
#pragma once

#include "common/base/error.h"
#include "common/client/link.h"

/* Just before a call is sent. `caller` names whoever can be asked on the link, and is NULL if nobody can. */
void questions_call_begins(gint64 id, struct box_link *link, const char *caller, double timeout_sec);
/* Nobody waits for the call now, but the server may go on with it. */
void questions_call_abandoned(gint64 id);
/* The server has answered it. */
void questions_call_ends(gint64 id);
/* Whether the call has had to wait for its caller since this was last asked. */
bool questions_delayed(gint64 id);

/* Returns false if there is nobody to ask. */
bool questions_ask(const json_t *request);
/* The params of the server's notifications/cancelled. */
void questions_withdraw(const json_t *params);
/* A response from the caller of that call. */
void questions_take_answer(gint64 id, const char *text, size_t length);

/* The server has gone, and its calls with it. */
void questions_reset(void);
