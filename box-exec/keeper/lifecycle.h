/* The start and the end of the keeper's sandbox, with all that goes with it. */
#pragma once

#include "common/base/error.h"

/* It blocks, since there is nobody else to serve yet. */
bool lifecycle_start(const json_t *spec, GError **error);
void lifecycle_stop(void);
