/* What a hosted server told a model when it last started. It is kept, since a client's handshake waits for no server.
 */
#pragma once

#include "common/base/error.h"

/* NULL forgets them. */
bool instructions_save(const char *name, const char *tenant_flag, const char *text, GError **error);

/* Adds them as a quotation under the server's name, if there are any. */
void instructions_append(GString *all, const char *name, const char *tenant_flag);
