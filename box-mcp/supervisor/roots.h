/*
 * A server of the legacy era keeps the roots that it is given. Before another caller's request, it is told that they
 * have changed and that there are none; with that request, it is told again, so that it can ask the new caller.
 */
#pragma once

#include "common/base/error.h"

/* Whether a request of this caller's, which may be NULL, can be sent now. If not, `resume` is called when it can. */
bool roots_admit(const char *caller, void (*resume)(void));
/* Returns whether the server's request has been answered here. */
bool roots_intercept(const json_t *request);
/* Each question that is put to a caller, and each answer before it is passed on. */
void roots_note_question(const char *caller, const json_t *request);
void roots_check_answer(const char *caller, json_t *answer);
/* The server has answered ROOTS_PING_ID. */
void roots_take_ping(void);
/* The server has gone. */
void roots_reset(void);
