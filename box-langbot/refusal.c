#include "box-langbot/refusal.h"

#include "common/audit/audit.h"
#include "common/base/json.h"

void refuse_call(struct call *call, const GError *error)
{
	struct box_launch asked = { .script = (char *)box_json_string(call->data, "cmd") };

	if (asked.script)
		box_audit_in(call->tenant, box_json_string(call->data, "session_id"), "command",
			     box_audit_refused(box_audit_command(&asked), error));
	call_fail(call, error);
}
