/*
 * Writes out the counted repeats of a POSIX extended pattern. TRE 0.8 would do so itself, but without a limit, and its
 * copies forget their class: [[:digit:]]{3} would match any three characters.
 */
#pragma once

#include "common/base/error.h"

char *write_out_repeats(const char *pattern, GError **error);
