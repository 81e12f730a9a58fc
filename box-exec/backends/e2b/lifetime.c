#include "box-exec/backends/e2b/lifetime.h"

#define NEXT_HINT "the next command starts a new one"

enum {
	HOUR_SEC = 3600,
	SLACK_SEC = 120, /* for a slow creation, and for noticing the loss */
};

static bool is_near(gint64 age_sec, gint64 hours)
{
	return ABS(age_sec - hours * HOUR_SEC) <= SLACK_SEC;
}

void lifetime_explain_end(const struct lifetime *lifetime, GError **error)
{
	if (lifetime->unrenewed_sec >= LIFETIME_SEC && !lifetime->exceeded)
		box_fail(error, BOX_SESSION_LOST, NEXT_HINT,
			 "E2B has ended it, as box could not renew it for %d s: this machine slept, or E2B was out of "
			 "reach or refused the key",
			 LIFETIME_SEC);
	else if (lifetime->exceeded || is_near(lifetime->age_sec, 1) || is_near(lifetime->age_sec, 24))
		box_fail(error, BOX_SESSION_LOST, NEXT_HINT,
			 "E2B has ended it after %d min: its plans let a sandbox live for 1 hour (Hobby) or 24 (Pro)",
			 (int)((lifetime->age_sec + 30) / 60));
	else
		box_fail(error, BOX_SESSION_LOST, NEXT_HINT, "E2B has ended it");
}
