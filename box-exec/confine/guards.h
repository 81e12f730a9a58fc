/* Protected paths in a native or nsjail sandbox. */
#pragma once

#include "box-exec/sandbox.h"

/* Mounts each guard (common/spec/protect.h) that is missing: one that is new, or whose file the host has replaced. */
bool guards_refresh(const struct sandbox *sandbox, GError **error);
