/* What a namespace sandbox needs if its identity is root inside (common/spec/writable-root.h). */
#pragma once

#include "box-exec/sandbox.h"

/* A tree (box-exec/confine/detached-mount.h) for the overlay's upper and work directories; or -1. */
int writable_root_open(const struct sandbox *sandbox, GError **error);

/* Called with the new root, before anything is mounted in it. */
bool writable_root_configure_apt(int root, GError **error);

/* Tells `box image commit` what it needs of a sandbox that has started. */
bool writable_root_write_facts(const struct sandbox *sandbox, GError **error);
