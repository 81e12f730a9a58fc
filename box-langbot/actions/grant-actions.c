/*
 * Installing and revoking grants. Neither needs the sandbox to be ready. Both answer once what they end is gone, and an
 * install once the tenant's files are under their quotas.
 */
#include "box-langbot/actions/grant-actions.h"

#include "box-langbot/rpc/access.h"
#include "box-langbot/sessions/grants.h"
#include "box-langbot/sessions/session.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/tenant-quota.h"
#include "common/base/json.h"
#include "common/settings/config.h"

static void on_grant_ended(const char *tenant)
{
	tenant_quota_release(tenant);
	sessions_stop_of(tenant);
}

static char *read_tenant(const json_t *data, GError **error)
{
	char *tenant = NULL;

	if (!settings_admission_is_on())
		box_fail(error, BOX_PERMISSION_DENIED, NULL, "admission mode (box.admission.required) is off");
	else if (!access_instance() || g_strcmp0(box_json_string(data, "instance_uuid"), access_instance()) != 0)
		box_fail(error, BOX_PERMISSION_DENIED, NULL, "instance_uuid does not match the trusted instance");
	else if (!(tenant = access_tenant(box_json_string(data, "workspace_uuid"))))
		box_fail(error, BOX_BAD_ARGUMENT, NULL, "workspace_uuid must be text of 1 to 256 characters");
	return tenant;
}

static void send_receipt(struct call *call)
{
	g_autofree char *tenant = read_tenant(call->data, NULL);

	if (!sessions_await_stopped(tenant, call, send_receipt))
		call_reply(call, json_incref(json_object_get(call->data, "receipt")));
}

static void answer(struct call *call, const char *tenant, json_t *receipt, const GError *error)
{
	if (error) {
		call_fail_with(call, grants_error_class(error), error);
		return;
	}
	json_object_set(call->data, "receipt", receipt);
	/* A quota that cannot be had is a matter of readiness, which the tenant's first request reports. */
	if (!box_json_int(receipt, "max_sessions") || !box_config_int("admission.workspace_quota_mb") ||
	    !tenant_quota_await(tenant, call, send_receipt))
		send_receipt(call);
}

static void serve_install(struct call *call)
{
	if (settings_admission_fault()) {
		call_fail_as(call, "BoxReadinessError", "%s", settings_admission_fault());
		return;
	}
	g_autoptr(GError) error = NULL;
	g_autofree char *tenant = read_tenant(call->data, &error);
	json_auto_t *receipt = tenant ? grants_install(tenant, call->data, on_grant_ended, &error) : NULL;

	if (receipt)
		sessions_fence(tenant, box_json_int(receipt, "execution_generation"), &error);
	answer(call, tenant, receipt, error);
}

static void serve_revoke(struct call *call)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *tenant = read_tenant(call->data, &error);
	json_auto_t *receipt = tenant ? grants_revoke(tenant, call->data, on_grant_ended, &error) : NULL;

	answer(call, tenant, receipt, error);
}

const struct action grant_actions[] = {
	{ "box_upsert_sandbox_admission_grant", serve_install, true },
	{ "box_revoke_sandbox_admission_grant", serve_revoke, true },
	{ 0 },
};
