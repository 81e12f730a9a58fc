/* The keeper cannot enter a container, so a second, short-lived box-init makes the proxy's listeners there. */
#pragma once

#include <stdbool.h>

/* Sends them to the socket in PROXY_DIRECTORY_INSIDE. Returns false with errno set. */
bool listen_for_proxy(char *const *places);
