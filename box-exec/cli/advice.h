/* What to tell whoever ran a command that hit a limit. */
#pragma once

#include "common/spec/spec.h"

/* The flags that raise a limit, named as in a result's "limit_hit", to follow the words "raise it with". */
char *advice_on_limit(const struct box_spec *spec, const char *limit);
