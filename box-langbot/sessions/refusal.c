#include "box-langbot/sessions/refusal.h"

#include "box-langbot/sessions/session-spec.h"
#include "common/audit/audit.h"
#include "common/base/json.h"

/* NULL for a call that is malformed before it names its workspace. */
static json_t *rights_asked_by(const struct call *call)
{
	g_auto(SessionSpec) wanted = { 0 };
	g_autoptr(GError) ignored = NULL;

	session_spec_read(&wanted, call, &ignored);
	if (!json_object_get(wanted.fixed_fields, "host_path"))
		return NULL;
	wanted.spec->workspace = g_steal_pointer(&wanted.host_path);
	return box_audit_rights(wanted.spec);
}

static void record(const struct call *call, const GError *error)
{
	struct box_launch asked = { .script = (char *)box_json_string(call->data, "cmd") };

	if (asked.script) {
		json_t *fields = box_audit_refused(box_audit_command(&asked), error);

		json_object_update_new(fields, rights_asked_by(call));
		box_audit_in(call->tenant, box_json_string(call->data, "session_id"), "command", fields);
	}
}

void refuse_call(struct call *call, const GError *error)
{
	record(call, error);
	call_fail(call, error);
}

void refuse_call_as(struct call *call, const char *error_class, const GError *error)
{
	record(call, error);
	call_fail_with(call, error_class, error);
}
