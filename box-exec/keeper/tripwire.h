/* Says at once when a name is made or its file changes. It is a hint that may fail, and replaces no periodic check. */
#pragma once

/* `tripped` is the same for every path. */
void tripwire_add(const char *path, void (*tripped)(void));
void tripwire_clear(void);
