/* What the server writes on stdout. None of it is trusted. */
#pragma once

#include "common/base/error.h"

void output_add(const char *bytes, size_t length);
void output_end(void);
