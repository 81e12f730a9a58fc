/* Why E2B has ended a sandbox. It gives no cause afterwards, so that is worked out from the times. */
#pragma once

#include "common/base/error.h"

enum {
	/* E2B ends a sandbox that is not renewed, so this is the most that is paid for after box has died. */
	LIFETIME_SEC = 60,
};

struct lifetime {
	gint64 age_sec, unrenewed_sec;
	bool exceeded; /* E2B refused a renewal for that reason */
};

/* Sets *error. */
void lifetime_explain_end(const struct lifetime *lifetime, GError **error);
