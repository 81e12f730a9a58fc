#pragma once

#include "common/serving/http.h"

/* Everything on the port. With `control` false, there is no /rpc/ws. */
struct box_http_server *routes_listen(const char *host, int port, bool control, GError **error);
