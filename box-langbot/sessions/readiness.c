#include "box-langbot/sessions/readiness.h"

#include "box-langbot/sessions/forced-spec.h"
#include "box-langbot/sessions/quota-probe.h"
#include "box-langbot/sessions/session-spec.h"
#include "box-langbot/sessions/settings.h"
#include "box-langbot/sessions/wait-queue.h"
#include "common/base/capture.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/job.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

#include <fcntl.h>

#define BACKEND "nsjail"
#define HARD_QUOTA "quota"
#define TRIAL_WORKSPACE ".box-readiness"
#define ASK_DOCTOR "run `box doctor`"

/* It prints a line for each thing that it has shown. The cap is 1 MiB. */
static const char script[] =
	"readlink /proc/self/ns/user /proc/self/ns/pid /proc/self/ns/ipc /proc/self/ns/uts /proc/self/ns/mnt "
	"/proc/self/ns/net\n"
	"[ -e \"$TENANTS\" ] || [ -e \"$SKILLS\" ] || echo hidden\n"
	"echo \"$NONCE\" >nonce\n"
	"fill() { head -c 4096 /dev/zero >\"$1\" && ! head -c 2097152 /dev/zero >\"$1\" && echo \"$2\"; rm -f \"$1\"; "
	"}\n"
	"[ -z \"$FILL\" ] || { fill fill full-workspace; fill /tmp/fill full-tmp; fill \"$HOME/fill\" full-home; }";

enum {
	PATIENCE_SEC = 60
};

static struct {
	char *settings;
	struct quota_probe *probe; /* a trial is this, and then the job */
	struct box_job *job;
	guint timer;
	GQueue waiting;
	bool resuming;
	json_t *report;
	gint64 reported_at; /* monotonic */
} state;

/* The trial that is running. */
static struct {
	json_t *checks, *failures;
	struct box_capture output;
	char *workspace, *nonce;
	struct quota_findings quotas;
} trial;

/* `fix` may be NULL if the cause has it. */
static void note(const char *check, bool holds, const char *cause, const char *fix)
{
	g_autofree char *text = holds ? NULL : g_strjoin("; ", cause, fix, NULL);

	json_object_set_new(trial.checks, check, json_boolean(holds));
	if (!holds)
		json_object_set_new(trial.failures, check, box_json_text(text));
}

static void note_error(const char *check, const GError *error)
{
	note(check, !error, error ? error->message : NULL, error ? box_error_hint(error) ?: ASK_DOCTOR : NULL);
}

static void note_policy(void)
{
	const char *fault = settings_admission_fault();

	if (!fault && !g_str_equal(box_config_string("admission.logical_session_id"), FORCED_SESSION))
		fault = "LangBot allows one name for the session; set box.admission.logical_session_id "
			"to " FORCED_SESSION;
	if (!fault && !g_str_equal(box_config_string("admission.required_backend"), BACKEND))
		fault = "LangBot allows one backend; set box.admission.required_backend to " BACKEND;
	note("configuration", !fault, fault, NULL);
	note("session_cap", box_config_int("admission.max_sessions") <= 1, "a tenant may have only one session",
	     "set box.admission.max_sessions to 1");
	note("managed_process_cap", box_config_int("admission.max_managed_processes") == 0,
	     "a tenant may have no managed process", "set box.admission.max_managed_processes to 0");
}

static bool is_held_by(const json_t *description, const char *limit, const char *means)
{
	return g_strcmp0(box_json_string(json_object_get(description, "limits"), limit), means) == 0;
}

static bool has_cgroup_v2(const json_t *description)
{
	return is_held_by(description, "memory", "cgroup v2") && is_held_by(description, "cpus", "cgroup v2") &&
	       is_held_by(description, "pids", "cgroup v2");
}

bool readiness_check_sandbox(const json_t *description, GError **error)
{
	const char *missing = g_strcmp0(box_json_string(description, "backend"), BACKEND) != 0 ? BACKEND
			      : !has_cgroup_v2(description)                                    ? "cgroup v2"
			      : !is_held_by(description, "disk", HARD_QUOTA)                   ? "a hard " HARD_QUOTA
											       : NULL;

	return !missing ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE,
			"run `box doctor`, and see with `lsattr -p` that the workspace is in no project of another's",
			"admission mode needs %s, which this tenant's sandbox did not get", missing);
}

static bool has_printed(const char *text)
{
	return trial.output.kept && strstr(trial.output.kept->str, text);
}

static bool has_own_namespace(const char *kind)
{
	g_autofree char *path = g_strconcat("/proc/self/ns/", kind, NULL), *prefix = g_strconcat(kind, ":[", NULL);
	g_autofree char *ours = box_read_link(AT_FDCWD, path);

	return ours && has_printed(prefix) && !has_printed(ours);
}

static bool has_written_nonce(void)
{
	g_autofree char *path = g_build_filename(trial.workspace, "nonce", NULL);
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, NAME_MAX);

	return text && g_str_has_prefix(text->str, trial.nonce);
}

static void note_quota(const char *check, const GError *probed, bool shown)
{
	if (probed)
		note_error(check, probed);
	else
		note(check, shown, "no quota was seen to refuse a write in the sandbox",
		     "put all of box.local.host_root on one volume, and mend the other checks");
}

static void note_sandbox(const json_t *reply, const GError *error)
{
	const json_t *held = json_object_get(reply, "enforcement"), *result = json_object_get(reply, "result");
	const char *fix = error ? "mend backend_available first" : ASK_DOCTOR;
	bool hard = is_held_by(held, "disk", HARD_QUOTA);

	if (error)
		note_error("backend_available", error);
	else
		note("backend_available", box_json_bool(result, "ok"), "a shell does not run in the sandbox", fix);
	note("required_backend", g_strcmp0(box_json_string(result, "backend"), BACKEND) == 0,
	     "commands do not run in " BACKEND, "install it, and set box.backend to " BACKEND);
	note("workspace_mount", reply && has_written_nonce(), "the sandbox did not write to its workspace",
	     error ? fix : "choose a box.local.profile whose workspace is writable");
	note("cgroup_v2", has_cgroup_v2(held), "cgroup v2 does not hold the sandbox's memory, CPU and processes",
	     error ? fix : "give box a cgroup v2 of its own, as systemd's Delegate=yes does");
	note("namespace_isolation",
	     has_own_namespace("user") && has_own_namespace("pid") && has_own_namespace("ipc") &&
		     has_own_namespace("uts"),
	     "the sandbox showed no namespaces of its own", fix);
	note("mount_isolation", has_own_namespace("mnt") && has_printed("hidden\n"),
	     "the tenants' directories were not shown to be hidden",
	     error ? fix : "keep box.local.default_workspace and skills_root in /var/lib");
	note("network_isolation", has_own_namespace("net"), "the sandbox showed no network of its own", fix);
	note_quota("hard_workspace_quota", trial.quotas.workspaces, hard && has_printed("full-workspace"));
	note_quota("bounded_ephemeral_storage", trial.quotas.scratch,
		   hard && has_printed("full-tmp") && has_printed("full-home"));
}

/* Checks in a row that failed alike share their text. */
static json_t *reason_for(json_t *failures)
{
	g_autoptr(GString) reason = g_string_new(NULL);
	const char *check;
	json_t *text;

	json_object_foreach (failures, check, text) {
		void *next = json_object_iter_next(failures, json_object_key_to_iter(check));

		if (next && json_equal(text, json_object_iter_value(next)))
			g_string_append_printf(reason, "%s, ", check);
		else
			g_string_append_printf(reason, "%s: %s%s", check, json_string_value(text), next ? ". " : "");
	}
	return reason->len ? json_string(reason->str) : NULL;
}

static void end_trial(void)
{
	g_clear_pointer(&state.probe, quota_probe_cancel);
	g_clear_pointer(&state.job, box_job_free);
	g_clear_handle_id(&state.timer, g_source_remove);
	json_decref(trial.checks);
	json_decref(trial.failures);
	box_capture_clear(&trial.output);
	g_free(trial.workspace);
	g_free(trial.nonce);
	quota_findings_clear(&trial.quotas);
	memset(&trial, 0, sizeof(trial));
}

static gboolean start_trial(void *user);

static void on_finished(void *user G_GNUC_UNUSED, json_t *reply, const GError *error)
{
	note_sandbox(reply, error);
	json_t *reason = reason_for(trial.failures);

	/* LangBot says only that readiness failed, so the operator has to find the reason here. */
	if (reason && !json_equal(reason, json_object_get(state.report, "reason")))
		box_warn("admission mode is not ready: %s", json_string_value(reason));
	json_decref(state.report);
	/* clang-format off */
	state.report = json_pack("{sb ss s{sO? sO} sO sO sO* so*}",
		"ready", !reason,
		"mode", "grant_enforced",
		"backend",
			"name", json_object_get(json_object_get(reply, "result"), "backend"),
			"available", json_object_get(trial.checks, "backend_available"),
		"checks", trial.checks,
		"failures", trial.failures,
		"error", reason,
		"reason", reason);
	/* clang-format on */
	state.reported_at = g_get_monotonic_time();
	end_trial();
	state.timer =
		g_timeout_add_seconds(MAX(box_config_int("admission.readiness_cache_sec") / 2, 1), start_trial, NULL);
	state.resuming = true;
	wait_queue_release(&state.waiting, NULL);
	state.resuming = false;
}

static void on_output(void *user G_GNUC_UNUSED, int stream, const char *bytes, size_t length)
{
	if (stream == 1)
		box_capture_add(&trial.output, bytes, length);
}

/* By the way that a tenant's Spec goes, but with a workspace of its own and a cap that is quick to fill. */
static bool make_spec(struct session_spec *wanted, GError **error)
{
	const char *tenants = box_config_string("local.default_workspace");
	g_autofree char *skills = box_skills_path(NULL);
	bool fills = !trial.quotas.workspaces && !trial.quotas.scratch;
	json_auto_t *data =
		json_pack("{ss s{ss so so ss}}", "cmd", script, "env", "NONCE", trial.nonce, "TENANTS",
			  box_json_text(tenants), "SKILLS", box_json_text(skills), "FILL", fills ? "yes" : "");

	trial.workspace = g_build_filename(tenants, TRIAL_WORKSPACE, NULL);
	if (!box_config_require_enabled("running commands", error) || !forced_spec_apply(data, NULL, error))
		return false;
	json_object_update_new(data, json_pack("{so sb si}", "host_path", box_json_text(trial.workspace), "persistent",
					       false, "workspace_quota_mb", fills));
	if (!session_spec_read(wanted, &(struct call){ .data = data }, error))
		return false;
	g_clear_pointer(&wanted->spec->session, g_free);
	wanted->spec->trial = true;
	wanted->spec->log = wanted->spec->checkpoint = false;
	return session_spec_make_workspace(wanted, error);
}

static void start_sandbox(void)
{
	static const struct box_job_handlers handlers = { .output = on_output, .finished = on_finished };
	json_auto_t *fields = json_pack("{si}", "timeout_sec", PATIENCE_SEC);
	g_auto(SessionSpec) wanted = { 0 };
	g_autoptr(GError) error = NULL;

	if (make_spec(&wanted, &error))
		state.job = box_job_start(
			&(struct box_request){
				.op = "run", .fields = fields, .spec = wanted.spec, .launch = &wanted.launch },
			&handlers, NULL, &error);
	if (state.job)
		box_job_end_input(state.job);
	else
		on_finished(NULL, NULL, error);
}

static void on_probed(struct quota_findings quotas)
{
	state.probe = NULL;
	trial.quotas = quotas;
	/* The first is its name in LangBot 4.10. */
	note_error("hard_skill_storage_quota", quotas.skills);
	note_error("hard_read_only_mount_quota", quotas.skills);
	note_error("inode_quota", quotas.workspaces ?: quotas.skills ?: quotas.scratch);
	start_sandbox();
}

static gboolean start_trial(void *user G_GNUC_UNUSED)
{
	end_trial();
	trial.checks = json_object();
	trial.failures = json_object();
	trial.nonce = g_uuid_string_random();
	note_policy();
	state.probe = quota_probe_start(on_probed);
	return G_SOURCE_REMOVE;
}

bool readiness_follow_settings(void)
{
	json_auto_t *described = json_pack("[o o]", box_config_describe(), box_json_text(settings_admission_fault()));
	g_autofree char *settings = box_json_dump(described);

	if (g_strcmp0(settings, state.settings) == 0)
		return false;
	g_free(state.settings);
	state.settings = g_steal_pointer(&settings);
	g_clear_pointer(&state.report, json_decref);
	start_trial(NULL);
	return true;
}

void readiness_stop(void)
{
	g_autoptr(GError) error = NULL;

	end_trial();
	g_clear_pointer(&state.settings, g_free);
	box_fail(&error, BOX_BACKEND_UNAVAILABLE, NULL, "admission mode has ended");
	wait_queue_release(&state.waiting, error);
}

static bool is_recent(int grace_sec)
{
	return state.report && g_get_monotonic_time() - state.reported_at <=
				       (box_config_int("admission.readiness_cache_sec") + grace_sec) * G_USEC_PER_SEC;
}

bool readiness_await(struct call *call, void (*resume)(struct call *call))
{
	if (state.resuming || is_recent(0))
		return false;
	wait_queue_add(&state.waiting, call, resume);
	if (!state.probe && !state.job)
		start_trial(NULL);
	return true;
}

json_t *readiness_report(void)
{
	/* /readyz cannot wait for the trial that is running, but must not outlast one that hangs. */
	if (is_recent(PATIENCE_SEC))
		return json_copy(state.report);
	return json_pack("{sb ss s{sn sb} s{} ss}", "ready", false, "mode", "grant_enforced", "backend", "name",
			 "available", false, "checks", "reason", "the sandbox is still being tried");
}

bool readiness_check(GError **error)
{
	json_auto_t *report = readiness_report();

	return box_json_bool(report, "ready") ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "admission mode is not ready: %s",
			box_json_string(report, "reason"));
}
