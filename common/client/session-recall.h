/* Bringing back a session that has no keeper, from its record (common/client/session-record.h). */
#pragma once

#include "common/spec/spec.h"

/*
 * Fills in what the spec was not given from the record of its session, if there is one, and checks that it can be
 * started. With another workspace it inherits nothing, and loses the activated skills. Sets *restarted if the session
 * is the recorded one and has had processes.
 */
bool box_session_recall(struct box_spec *spec, bool *restarted, GError **error);

/* Puts `restarted` in this command's JSON result, or without --json says it on stderr. */
void box_session_report_restart(const char *session);
