/* Starting, stopping and restarting the server. */
#pragma once

#include "common/base/error.h"

void lifecycle_begin(void);
void lifecycle_clear(void);
/* A call needs the server. Fails during a back-off that is too long to wait for. */
bool lifecycle_demand(GError **error);
void lifecycle_stop(const char *reason);
