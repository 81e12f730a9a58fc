/* Lays a client's `box:` block over the operator's settings, without letting it widen what the operator allowed. */
#pragma once

#include "common/base/error.h"

#define SETTINGS_MISMATCH_HINT \
	"box and LangBot must agree on box.local.host_root and box.local.allowed_mount_roots: start box in LangBot's " \
	"directory, or give it --config with LangBot's data/config.yaml, or make those paths absolute"

/* Takes the settings as they are now to be the operator's. */
void settings_start(void);

/*
 * The block's top-level keys replace those of earlier ones, and the default workspace is created. On failure no
 * setting changes, except that admission mode, once asked for, stays on.
 */
bool settings_apply(json_t *block, bool may_choose_host, GError **error);

bool settings_admission_is_on(void);
/* When that mode is on and has no policy to go by, why, and the fix. Else NULL. */
const char *settings_admission_fault(void);
