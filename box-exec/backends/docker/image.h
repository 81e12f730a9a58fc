#pragma once

#include "common/base/error.h"

/* The engine's description of the spec's image, which is pulled if it is missing. box-init can run in it. */
json_t *image_obtain(GError **error);
