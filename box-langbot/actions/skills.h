#pragma once

#include "box-langbot/rpc/call.h"

/*
 * If a granted tenant's Spec names a skill, returns true, and passes the call to `retry` with that skill's mount in
 * place of the name, or fails it.
 */
bool skills_await_named(struct call *call, void (*retry)(struct call *call));

extern const struct action skill_actions[];
