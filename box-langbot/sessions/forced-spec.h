/* In admission mode the policy decides what a session is, and a request only what runs in it. */
#pragma once

#include "common/base/error.h"

#define FORCED_SESSION "global"

/* LangBot 4.10 names a skill, where later ones send its mount. The caller finds that skill's directory first. */
const char *forced_spec_named_skill(const json_t *data);
void forced_spec_mount_skill(json_t *data, const char *path);

/*
 * Rewrites a tenant's Spec; a second time changes nothing. What asks for more reach than the policy gives is
 * BOX_PERMISSION_DENIED. The usual checks of a Spec are still to come.
 */
bool forced_spec_apply(json_t *data, const char *tenant, GError **error);
