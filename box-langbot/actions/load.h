/* How much a client may have under way. In admission mode strangers share its connection, so each has a share of that.
 */
#pragma once

#include "box-langbot/rpc/call.h"

/* The call counts already. An `urgent` one has room beyond all the others'. Both fail with BOX_CAPACITY. */
bool load_check_connection(const struct call *call, bool urgent, GError **error);
bool load_check_tenant(const struct call *call, GError **error);
