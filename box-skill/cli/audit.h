/* A change to a skill, or a failed attempt at one, as a line of the audit log. */
#pragma once

#include "common/audit/audit.h"
#include "common/base/json.h"

/* The name and the error may be NULL. */
static inline json_t *skill_change(const char *action, const char *name, const GError *error)
{
	return box_audit_outcome(json_pack("{ss so}", "action", action, "name", box_json_text(name)), error);
}
