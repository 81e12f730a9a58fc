/* In a container no listener can be handed to the proxy, so box-init joins the loopback to the proxy's Unix socket. */
#pragma once

#include <stdbool.h>

/* Does nothing unless the proxy's directory is mounted. Returns false with errno set. */
bool forward_start(void);
