/* A forked child reports a failure on a pipe, and success by closing that pipe unused. */
#pragma once

#include "common/base/error.h"

/* Ends the child. `failure` is NULL for success. */
G_NORETURN void child_error_exit(int report, const GError *failure);

bool child_error_read(int report, GError **error);
