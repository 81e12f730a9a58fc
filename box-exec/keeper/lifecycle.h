/* The start and the end of the keeper's sandbox, with all that goes with it. */
#pragma once

#include "common/base/error.h"

/* It blocks, since there is nobody else to serve yet. */
bool lifecycle_start(const json_t *spec, GError **error);

/*
 * Returns once no process of the sandbox is left, nor any file that it wrote outside the workspace. After a single
 * command it leaves the empty cgroups and their note to lifecycle_tidy, for which the client need not wait.
 */
void lifecycle_stop(void);
void lifecycle_tidy(void);
