/* Carries box-init's frames between the keeper and the attached container. */
#pragma once

#include "box-exec/backends/docker/engine.h"

/* Takes over the connection, and waits for the `length` bytes that box-init writes before its first frame. */
GBytes *relay_open(CURL *attached, size_t length, GError **error);

/* From here on a thread does the work. */
void relay_start(void);

/* Ends the keeper's stream. The connection stays, because box-init would exit at its end. */
void relay_stop(void);
void relay_free(void);
