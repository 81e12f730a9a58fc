/* Sees a request through to its answer, which is an error of this program's if the server gives none. */
#pragma once

#include "box-mcp/remote/exchange.h"

void request_run(struct exchange *exchange);

/* Sends any message. It is sent again only if the server has said that it did nothing with it, and why. */
bool request_post(struct exchange *exchange, GError **error);
