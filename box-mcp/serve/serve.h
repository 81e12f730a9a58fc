/* Starting and running the server, on either transport. */
#pragma once

#include "box-mcp/serve/options.h"

/* Finds fault with the flags now, rather than at a model's first call. */
bool serve_start(const struct box_flags *flags, GError **error);
/* Serves until serve_quit or a signal, then cancels every request. */
void serve_run(void);
void serve_quit(void);
