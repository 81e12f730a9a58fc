/*
 * Holds a tenant's workspace and its skills under the policy's quota, each to itself. A sandbox does that only while it
 * runs, but LangBot writes to both as soon as it has a grant's receipt, and does not tell box.
 */
#pragma once

#include "box-langbot/rpc/call.h"

/*
 * Both return false if the quotas are held as the settings now say. Otherwise they begin to hold them, and pass the
 * call to `resume` afterwards. If that has failed, tenant_quota_require fails the call instead, and names the cause.
 */
bool tenant_quota_await(const char *tenant, struct call *call, void (*resume)(struct call *call));
bool tenant_quota_require(struct call *call, void (*resume)(struct call *call));

void tenant_quota_release(const char *tenant);
