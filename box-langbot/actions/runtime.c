#include "box-langbot/actions/runtime.h"

#include "box-langbot/actions/storage.h"
#include "box-langbot/sessions/probe.h"
#include "box-langbot/sessions/process.h"
#include "box-langbot/sessions/settings.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/keeper.h"
#include "common/settings/config.h"

#include <fcntl.h>
#include <sys/stat.h>

#define CONFIG_VARIABLE "LANGBOT_BOX_CONFIG"
#define MARKER_PREFIX ".langbot-box-volume-probe-"

enum {
	MARKER_DIGITS = 32,
	LARGEST_MARKER = 1024,
	STOP_PATIENCE_SEC = 20,
};

static bool take_spawners_config(GError **error)
{
	const char *text = g_getenv(CONFIG_VARIABLE);

	if (!text || !*text)
		return true;
	json_auto_t *block = json_loads(text, 0, NULL);

	if (!json_is_object(block))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "$" CONFIG_VARIABLE " must be a JSON object");
	return settings_apply(block, true, error);
}

static void refresh_unless_refusing(void)
{
	if (!settings_admission_refusal())
		probe_refresh();
}

bool runtime_start(GError **error)
{
	settings_start();
	if (!take_spawners_config(error) || !box_keeper_own_sessions(error))
		return false;
	refresh_unless_refusing();
	return true;
}

static gboolean on_out_of_patience(void *timer)
{
	*(guint *)timer = 0;
	return G_SOURCE_REMOVE;
}

/* A keeper that does not answer in time still ends by itself once this process has. */
void runtime_stop(void)
{
	guint timer = 0;

	storage_stop();
	probe_stop();
	timer = g_timeout_add_seconds(STOP_PATIENCE_SEC, on_out_of_patience, &timer);
	for (sessions_stop_all(); sessions_all() && timer; sessions_stop_all())
		g_main_context_iteration(NULL, TRUE);
	g_clear_handle_id(&timer, g_source_remove);
}

static json_t *describe_resources(void)
{
	return json_pack("{si si si}", "sessions", g_list_length((GList *)sessions_all()), "managed_processes",
			 processes_count(false), "completed_processes", processes_count(true));
}

static json_t *describe_backend(void)
{
	const char *refusal = settings_admission_refusal();

	return refusal ? json_pack("{sn sb ss}", "name", "available", false, "reason", refusal) : probe_finding();
}

json_t *runtime_health(void)
{
	return json_pack("{sb so}", "live", true, "resources", describe_resources());
}

json_t *runtime_readiness(void)
{
	static const char *const quotas[] = { "hard_workspace_quota", "hard_skill_storage_quota",
					      "hard_read_only_mount_quota", "bounded_ephemeral_storage",
					      "inode_quota" };
	bool admission = settings_admission_refusal();

	refresh_unless_refusing();
	json_t *backend = describe_backend();
	bool ready = box_json_bool(backend, "available");
	json_t *checks = json_pack("{sb}", "backend_available", ready);

	for (size_t i = 0; admission && i < G_N_ELEMENTS(quotas); i++)
		json_object_set_new(checks, quotas[i], json_false());
	return json_pack("{sb ss sO* so so so}", "ready", ready, "mode", admission ? "grant_enforced" : "standard",
			 "reason", json_object_get(backend, "reason"), "backend", backend, "checks", checks,
			 "resources", describe_resources());
}

static void serve_init(struct call *call)
{
	g_autoptr(GError) error = NULL;

	if (settings_apply(call->data, call_is_authenticated(call), &error))
		call_reply(call, json_pack("{sb}", "initialized", true));
	else
		call_fail(call, error);
	if (settings_admission_refusal())
		sessions_stop_all();
	refresh_unless_refusing();
}

static void answer_backend_info(struct call *call)
{
	json_t *info = describe_backend();

	if (settings_admission_refusal())
		json_object_set_new(info, "readiness", runtime_readiness());
	call_reply(call, info);
}

static void serve_backend_info(struct call *call)
{
	if (settings_admission_refusal() || !probe_await(call, answer_backend_info))
		answer_backend_info(call);
}

static void serve_health(struct call *call)
{
	if (settings_admission_refusal())
		call_fail_as(call, "BoxReadinessError", "%s", settings_admission_refusal());
	else
		serve_backend_info(call);
}

static void answer_status(struct call *call)
{
	static const char *const keys[] = { "limits.max_sessions", "limits.max_managed_processes",
					    "limits.max_completed_processes", "limits.max_admission_records",
					    "limits.max_rpc_file_bytes" };
	json_int_t most = box_config_int("limits.max_sessions"), used = sessions_count(call->tenant);
	json_int_t remaining = settings_admission_refusal() ? 0 : most - g_list_length((GList *)sessions_all());
	json_t *limits = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		json_object_set_new(limits, strchr(keys[i], '.') + 1, json_integer(box_config_int(keys[i])));
	/* clang-format off */
	call_reply(call, json_pack("{so sI si sI so s{sI sI sI}}",
		"backend", describe_backend(),
		"active_sessions", used,
		"managed_processes", processes_count_for(call->tenant),
		"session_ttl_sec", (json_int_t)box_config_int("session_ttl_sec"),
		"limits", limits,
		"capacity", "limit", most, "used", used, "remaining", MAX(remaining, 0)));
	/* clang-format on */
}

static void serve_status(struct call *call)
{
	if (settings_admission_refusal() || !probe_await(call, answer_status))
		answer_status(call);
}

static void answer_shutdown(struct call *call)
{
	if (!sessions_await_stopped(call, answer_shutdown))
		call_reply(call, json_object());
}

static void serve_shutdown(struct call *call)
{
	sessions_stop_all();
	answer_shutdown(call);
}

static bool is_marker_name(const char *name)
{
	return name && g_str_has_prefix(name, MARKER_PREFIX) && strlen(name) == strlen(MARKER_PREFIX) + MARKER_DIGITS &&
	       strspn(name + strlen(MARKER_PREFIX), "0123456789abcdef") == MARKER_DIGITS;
}

static GString *read_marker(const char *name)
{
	g_autofree char *path = g_build_filename(box_config_string("local.default_workspace"), name, NULL);
	BOX_AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? box_read_all(fd, LARGEST_MARKER) : NULL;
}

static void serve_verify_shared_workspace(struct call *call)
{
	const char *name = box_json_string(call->data, "marker_name");

	if (!is_marker_name(name)) {
		call_fail_as(call, "BoxReadinessError", "marker_name must be " MARKER_PREFIX " and %d hex digits",
			     MARKER_DIGITS);
		return;
	}
	g_autoptr(GString) marker = read_marker(name);

	if (!marker || marker->len == 0) {
		call_fail_as(call, "BoxReadinessError",
			     "%s has no regular file %s of 1 to %d bytes; " SETTINGS_MISMATCH_HINT,
			     box_config_string("local.default_workspace"), name, LARGEST_MARKER);
		return;
	}
	g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)marker->str, marker->len);

	call_reply(call, json_pack("{ss ss si}", "marker_name", name, "sha256", digest, "size", (int)marker->len));
}

/* No grant is ever installed, so there is none to revoke either. */
static void serve_grant(struct call *call)
{
	const char *refusal = settings_admission_refusal();

	call_fail_as(call, refusal ? "BoxReadinessError" : "BoxAdmissionError", "%s",
		     refusal ? refusal : "admission mode (box.admission.required) is off");
}

const struct action runtime_actions[] = {
	{ "box_init", serve_init, true },
	{ "box_get_backend_info", serve_backend_info, true },
	{ "box_health", serve_health, true },
	{ "box_status", serve_status, false },
	{ "box_shutdown", serve_shutdown, true },
	{ "box_get_storage_analysis", storage_serve, false },
	{ "box_verify_shared_workspace", serve_verify_shared_workspace, true },
	{ "box_upsert_sandbox_admission_grant", serve_grant, true },
	{ "box_revoke_sandbox_admission_grant", serve_grant, true },
	{ 0 },
};
