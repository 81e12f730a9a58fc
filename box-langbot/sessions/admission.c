#include "box-langbot/sessions/admission.h"

#include "box-langbot/sessions/forced-spec.h"
#include "box-langbot/sessions/grants.h"
#include "box-langbot/sessions/readiness.h"
#include "box-langbot/sessions/refusal.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/tenant-quota.h"
#include "common/base/json.h"

static bool check_request(struct call *call, enum admission_need need, GError **error)
{
	if (!grants_check(call->tenant, call->generation, error))
		return false;
	if (need == ADMISSION_SESSION && g_strcmp0(box_json_string(call->data, "session_id"), FORCED_SESSION) != 0)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL,
				"in admission mode session_id must be " FORCED_SESSION);
	return need != ADMISSION_SPEC || forced_spec_apply(call->data, call->tenant, error);
}

bool admission_admit(struct call *call, enum admission_need need, void (*retry)(struct call *call))
{
	g_autoptr(GError) error = NULL;

	if (!settings_admission_is_on())
		return true;
	/* Under a faulty policy no grant can be had, so the fault is the better answer. */
	if (!settings_admission_fault() && !check_request(call, need, &error)) {
		refuse_call_as(call, grants_error_class(error), error);
		return false;
	}
	if (readiness_await(call, retry))
		return false;
	if (readiness_check(&error))
		return !tenant_quota_require(call, retry);
	refuse_call_as(call, "BoxReadinessError", error);
	return false;
}
