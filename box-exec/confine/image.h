/* Getting the image of a namespace sandbox from box's store. */
#pragma once

#include "box-exec/sandbox.h"

/* Sets the sandbox's `image`, if its spec names one. A missing one is pulled, but for a trial, which goes without. */
bool image_obtain(struct sandbox *sandbox, GError **error);
