/* Making what was written survive a power cut. A failure leaves its cause in errno. */
#pragma once

#include <stdbool.h>

/* Forces a directory's names to disk. The descriptor may be an O_PATH one. */
bool box_sync_directory(int directory);

/* The same for it and all above it on its file system, any of which may have just been made, by any process. */
bool box_sync_path_to(int directory);
