#pragma once

#include "common/base/error.h"

/* Creates the sandbox's container, with box-init in it, and describes what it enforces. It is not started. */
bool container_create(const char *name, GError **error);
