#pragma once

#include "box-exec/confine/rootfs.h"

/* The descriptors that nsjail is started with, after the standard three. */
#define NSJAIL_CONFIG_FD 3
#define NSJAIL_INIT_FD 4 /* only where the rootfs has a tree for box-init */
#define NSJAIL_FD_PATH(fd) "/proc/self/fd/" G_STRINGIFY(fd)

/* Where it has none, box-init is mounted here until it has started. */
#define NSJAIL_INIT_PATH "/box-init"

/* nsjail's configuration, in protobuf's text format. */
GString *nsjail_config(const struct sandbox *sandbox, const struct identity *identity, const struct rootfs *rootfs);
