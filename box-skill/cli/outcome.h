/* Reporting on several skills, of which one may fail without stopping the others. */
#pragma once

#include "common/base/error.h"

/* Adds {name, status} and the members of `changes` (digest_compare's, or NULL), and prints them unless --json. */
void outcome_add(json_t *outcomes, const char *name, const char *status, json_t *changes, bool as_json);

/* The same, with the failure's error, code and hint. */
void outcome_fail(json_t *outcomes, const char *name, const char *status, json_t *changes, const GError *failure,
		  bool as_json);

/* With --json, prints {ok, skills} and the first failure's fields. Returns the exit status. */
int outcome_finish(json_t *outcomes, bool as_json);
