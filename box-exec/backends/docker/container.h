#pragma once

#include "common/base/error.h"

/* Creates the sandbox's container, with box-init in it, and describes what it enforces. It is not started. */
bool container_create(const char *name, GError **error);

/*
 * Starts a short-lived second container in that one's network, which runs `box-init --listen`. So the sandbox's own
 * never has a capability.
 */
bool container_start_listener(const char *name, const json_t *places, GError **error);

/* Removes what there is of both. */
void container_remove(const char *name);
