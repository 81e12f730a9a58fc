#include "box-langbot/actions/runtime.h"

#include "box-langbot/actions/storage.h"
#include "box-langbot/sessions/admission.h"
#include "box-langbot/sessions/grants.h"
#include "box-langbot/sessions/probe.h"
#include "box-langbot/sessions/process.h"
#include "box-langbot/sessions/readiness.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/worker.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/keeper.h"
#include "common/settings/config.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define CONFIG_VARIABLE "LANGBOT_BOX_CONFIG"
#define MARKER_PREFIX ".langbot-box-volume-probe-"

enum {
	MARKER_DIGITS = 32,
	LARGEST_MARKER = 1024,
	STOP_PATIENCE_SEC = 20,
	TENANTS_DESCRIPTORS = 1 << 16,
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

/* A tenant takes four for its quotas, one for its session and one for each command. The usual limit is 1024. */
static void allow_tenants_descriptors(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < TENANTS_DESCRIPTORS)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ MIN(files.rlim_max, TENANTS_DESCRIPTORS), files.rlim_max });
}

/* In admission mode, a session that was started under other settings would keep to those. */
static void follow_settings(void)
{
	if (!settings_admission_is_on()) {
		readiness_stop();
		probe_refresh();
	} else if (readiness_follow_settings()) {
		allow_tenants_descriptors();
		sessions_stop_all();
	}
}

bool runtime_start(GError **error)
{
	settings_start();
	if (!take_spawners_config(error) || !box_keeper_own_sessions(error))
		return false;
	follow_settings();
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
	grants_stop();
	readiness_stop();
	timer = g_timeout_add_seconds(STOP_PATIENCE_SEC, on_out_of_patience, &timer);
	for (sessions_stop_all(); (sessions_all() || workers_are_busy()) && timer; sessions_stop_all())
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
	if (!settings_admission_is_on())
		return probe_finding();
	json_t *report = readiness_report();

	return json_pack("{sO sO sO* so}", "name", json_object_get(json_object_get(report, "backend"), "name"),
			 "available", json_object_get(report, "ready"), "reason", json_object_get(report, "reason"),
			 "readiness", report);
}

json_t *runtime_health(void)
{
	return json_pack("{sb so}", "live", true, "resources", describe_resources());
}

json_t *runtime_readiness(void)
{
	json_t *report;

	if (settings_admission_is_on()) {
		report = readiness_report();
	} else {
		probe_refresh();
		json_t *backend = probe_finding();
		bool ready = box_json_bool(backend, "available");

		report = json_pack("{sb ss sO* so s{sb}}", "ready", ready, "mode", "standard", "reason",
				   json_object_get(backend, "reason"), "backend", backend, "checks",
				   "backend_available", ready);
	}
	json_object_set_new(report, "resources", describe_resources());
	return report;
}

static void serve_init(struct call *call)
{
	g_autoptr(GError) error = NULL;

	if (settings_apply(call->data, call_is_authenticated(call), &error))
		call_reply(call, json_pack("{sb}", "initialized", true));
	else
		call_fail(call, error);
	follow_settings();
}

static void answer_backend_info(struct call *call)
{
	call_reply(call, describe_backend());
}

static void serve_backend_info(struct call *call)
{
	if (!(settings_admission_is_on() ? readiness_await : probe_await)(call, answer_backend_info))
		answer_backend_info(call);
}

static void answer_readiness(struct call *call)
{
	g_autoptr(GError) error = NULL;

	if (readiness_check(&error))
		call_reply(call, readiness_report());
	else
		call_fail_with(call, "BoxReadinessError", error);
}

static void serve_health(struct call *call)
{
	if (!settings_admission_is_on())
		serve_backend_info(call);
	else if (!readiness_await(call, answer_readiness))
		answer_readiness(call);
}

static void answer_status(struct call *call)
{
	static const char *const keys[] = { "limits.max_sessions", "limits.max_managed_processes",
					    "limits.max_completed_processes", "limits.max_admission_records",
					    "limits.max_rpc_file_bytes" };
	json_int_t most = box_config_int("limits.max_sessions"), used = sessions_count(call->tenant);
	json_int_t remaining = most - g_list_length((GList *)sessions_all());
	json_t *limits = json_object();

	if (settings_admission_is_on()) {
		most = MIN(most, box_config_int("admission.max_sessions"));
		remaining = MIN(remaining, most - used);
	}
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
	if (settings_admission_is_on() ? admission_admit(call, ADMISSION_GRANT, serve_status)
				       : !probe_await(call, answer_status))
		answer_status(call);
}

static void answer_shutdown(struct call *call)
{
	if (!sessions_await_stopped(NULL, call, answer_shutdown))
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

const struct action runtime_actions[] = {
	{ "box_init", serve_init, true },
	{ "box_get_backend_info", serve_backend_info, true },
	{ "box_health", serve_health, true },
	{ "box_status", serve_status, false },
	{ "box_shutdown", serve_shutdown, true },
	{ "box_get_storage_analysis", storage_serve, false },
	{ "box_verify_shared_workspace", serve_verify_shared_workspace, true },
	{ 0 },
};
