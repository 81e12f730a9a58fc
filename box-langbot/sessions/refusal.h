#pragma once

#include "box-langbot/rpc/call.h"

/* Fails a call that got no session. A command in it has reached no keeper, so it is logged here. */
void refuse_call(struct call *call, const GError *error);
void refuse_call_as(struct call *call, const char *error_class, const GError *error);
