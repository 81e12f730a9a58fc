/* What box changes in an image's /etc: the sandbox's user, its host name and its resolver. */
#pragma once

#include "common/base/error.h"

/* Called before anything is mounted in `root`, so that no symlink leads to more than the image. */
bool image_etc_write(int root, bool writable, GError **error);
