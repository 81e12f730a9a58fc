/* A spec made from the flags that programs share. */
#pragma once

#include "common/options/flags.h"
#include "common/spec/spec.h"

/* As box_spec_new, with the flags applied. The workspace is the tenant's unless one was given. */
struct box_spec *box_spec_from_flags(const struct box_flags *flags, GError **error);
