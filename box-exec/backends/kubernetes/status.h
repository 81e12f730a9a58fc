/* What a pod's status and events mean for the sandbox. */
#pragma once

#include "common/base/error.h"

bool status_is_running(const json_t *pod);

/* Whether its container has ended, or never will run. */
bool status_is_over(const json_t *pod);

/* Sets *error to why it is over or was deleted. `pod` is its last known state. */
void status_explain_end(const json_t *pod, GError **error);

/* What it waits for, in a few words. */
char *status_progress(const json_t *pod);

/* Fails, saying why, if waiting will not help. `events` is NULL at first, and the pod's list once it is late. */
bool status_check_start(const json_t *pod, const json_t *events, GError **error);
