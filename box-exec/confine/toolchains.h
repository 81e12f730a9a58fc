/* Puts the caller's toolchains (common/toolchains/plan.h) in a namespace sandbox. */
#pragma once

#include "box-exec/confine/identity.h"
#include "box-exec/sandbox.h"
#include "common/spec/launch.h"

/* The plan for a sandbox that is starting, which from now on counts as having it. */
json_t *toolchains_begin(const struct sandbox *sandbox);

/* Lists a plan's mounts (struct box_mount). */
GPtrArray *toolchains_list_mounts(const json_t *plan);

/* The tree for one of those. */
int toolchains_open(const struct box_mount *mount, const struct identity *identity, GError **error);

/* Makes a plan's overlays, links and texts, once its mounts are attached. */
bool toolchains_write(const json_t *plan, int root, GError **error);

/* Before a command: adds what a changed PATH has brought, and sets the variables of which the command has none. */
bool toolchains_refresh(const struct sandbox *sandbox, struct box_launch *launch, GError **error);
