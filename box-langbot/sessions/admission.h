/* What stands between a tenant's request and its sandbox in admission mode. */
#pragma once

#include "box-langbot/rpc/call.h"

enum admission_need {
	ADMISSION_GRANT,   /* only a live grant and a sandbox that is ready */
	ADMISSION_SESSION, /* the call also names a session */
	ADMISSION_SPEC,    /* the call is a Spec, which is rewritten */
};

/*
 * True when the call may go on, as always when the mode is off. Otherwise it has failed, or will be passed to `retry`.
 * Ask again after any wait, during which a grant may have ended.
 */
bool admission_admit(struct call *call, enum admission_need need, void (*retry)(struct call *call));
