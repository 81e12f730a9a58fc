/* A LangBot that has spawned the server. */
#pragma once

#include "common/base/error.h"

/* Serves stdin and stdout. `ended` is called when the client has closed them, or with the fault that it has made. */
bool stdio_start(void (*ended)(const GError *fault), GError **error);
void stdio_stop(void);
