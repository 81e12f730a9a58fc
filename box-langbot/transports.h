/* The two ways in which LangBot reaches the server. */
#pragma once

#include "common/serving/http.h"

/* Everything on the port. With `control` false, there is no /rpc/ws. */
struct box_http_server *routes_listen(const char *host, int port, bool control, GError **error);

/* Serves stdin and stdout. `ended` is called when the client has closed them, or with the fault that it has made. */
bool stdio_start(void (*ended)(const GError *fault), GError **error);
void stdio_stop(void);
