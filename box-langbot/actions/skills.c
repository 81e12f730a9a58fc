/* The skill actions. `box skill request` carries out each, so this process reads neither archives nor the store. */
#include "box-langbot/actions/skills.h"

#include "box-langbot/rpc/transfer.h"
#include "box-langbot/sessions/forced-spec.h"
#include "box-langbot/sessions/grants.h"
#include "box-langbot/sessions/refusal.h"
#include "box-langbot/sessions/settings.h"
#include "common/base/child.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"

enum {
	/* Archives have a lane of their own, so that large ones never keep the list of skills waiting. */
	MAX_RUNNING_IN_LANE = 4,
	MAX_ANSWER = (16 << 20) - 1024, /* a message, less its envelope */
};

struct lane {
	GQueue waiting;
	guint running;
};

struct task {
	struct call *call; /* NULL once nobody waits for the answer */
	int archive;
	struct lane *lane;
	void (*retry)(struct call *call); /* set if the call is a Spec, whose named skill is to be found */
};

static struct lane quick_lane, archive_lane;

static void task_free(struct task *task)
{
	box_close_fd(&task->archive);
	g_free(task);
}

/* LangBot shows only this class of error as the user's to mend. */
static void refuse(struct call *call, const GError *error)
{
	call_fail_with(call, "BoxValidationError", error);
}

/* The settings as box_init has left them. */
static char **child_environment(void)
{
	const char *cap_key =
		box_config_bool("admission.required") ? "admission.workspace_quota_mb" : "local.workspace_quota_mb";
	g_autofree char *cap = g_strdup_printf("%" G_GINT64_FORMAT, box_config_int(cap_key));
	g_autofree char *entries = g_strdup_printf("%" G_GINT64_FORMAT, box_config_int("limits.max_workspace_entries"));
	char **env = g_get_environ();

	env = g_environ_setenv(env, "BOX__LOCAL__WORKSPACE_QUOTA_MB", cap, TRUE);
	env = g_environ_setenv(env, "BOX__LIMITS__MAX_WORKSPACE_ENTRIES", entries, TRUE);
	env = g_environ_setenv(env, "BOX__ENABLED", box_config_bool("enabled") ? "true" : "false", TRUE);
	env = g_environ_setenv(env, "BOX__LOG__ENABLED", box_config_bool("log.enabled") ? "true" : "false", TRUE);
	env = g_environ_setenv(env, "BOX__LOCAL__HOST_ROOT", box_config_string("local.host_root"), TRUE);
	env = g_environ_setenv(env, "BOX__LOCAL__SKILLS_ROOT", box_config_string("local.skills_root"), TRUE);
	return g_environ_setenv(env, "BOX__LOCAL__DEFAULT_WORKSPACE", box_config_string("local.default_workspace"),
				TRUE);
}

static void on_finished(void *user, json_t *output, const GError *error);

static bool start(struct task *task, GError **error)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	g_strv_builder_add_many(words, "request", task->retry ? "box_get_skill" : task->call->action->name, "--config",
				"/dev/null", NULL);
	if (task->call->tenant)
		g_strv_builder_add_many(words, "--tenant", task->call->tenant, NULL);
	if (task->archive >= 0)
		g_strv_builder_add_many(words, "--archive", "/proc/self/fd/3", NULL);
	g_auto(GStrv) arguments = g_strv_builder_end(words);
	g_auto(GStrv) env = child_environment();
	json_auto_t *input = task->retry ? json_pack("{ss}", "name", forced_spec_named_skill(task->call->data))
					 : json_incref(task->call->data);
	const struct box_child_request request = {
		.program = "box-skill",
		.arguments = arguments,
		.env = env,
		.input = input,
		.descriptor = task->archive >= 0 ? &task->archive : NULL,
		.max_output = MAX_ANSWER,
	};

	return box_child_start(&request, on_finished, task, error) != NULL;
}

static void advance(struct lane *lane)
{
	while (lane->running < MAX_RUNNING_IN_LANE && lane->waiting.length > 0) {
		struct task *task = g_queue_pop_head(&lane->waiting);
		g_autoptr(GError) error = NULL;

		if (start(task, &error)) {
			lane->running++;
		} else {
			call_fail(task->call, error);
			task_free(task);
		}
	}
}

static void answer(struct call *call, json_t *output)
{
	g_autoptr(GError) error = NULL;

	if (box_json_bool(output, "ok")) {
		call_reply(call, json_incref(json_object_get(output, "data")));
		return;
	}
	box_error_from_json(output, &error);
	refuse(call, error);
}

static void mount_found(struct call *call, const json_t *output, void (*retry)(struct call *call))
{
	const char *path = box_json_string(json_object_get(json_object_get(output, "data"), "skill"), "package_root");
	g_autoptr(GError) error = NULL;

	call->cancel = NULL;
	if (path) {
		forced_spec_mount_skill(call->data, path);
		retry(call);
		return;
	}
	if (box_json_bool(output, "ok"))
		box_fail(&error, BOX_SKILL_NOT_FOUND, NULL, "there is no skill \"%.200s\"",
			 forced_spec_named_skill(call->data));
	else
		box_error_from_json(output, &error);
	refuse_call_as(call, "BoxValidationError", error);
}

static void on_finished(void *user, json_t *output, const GError *error)
{
	struct task *task = user;
	struct lane *lane = task->lane;

	if (task->call && output && task->retry)
		mount_found(task->call, output, task->retry);
	else if (task->call && output)
		answer(task->call, output);
	else if (task->call)
		call_fail(task->call, error);
	task_free(task);
	lane->running--;
	advance(lane);
}

/* One that has started runs to its end, which is near: killed, it could install half of an archive's skills. */
static void cancel(void *state)
{
	struct task *task = state;

	task->call = NULL;
	if (g_queue_remove(&task->lane->waiting, task))
		task_free(task);
}

/* Takes over `archive`, which may be -1. */
static void submit(struct call *call, int archive, void (*retry)(struct call *call))
{
	/* Without a policy, nothing says how much a tenant may store. */
	if (settings_admission_fault()) {
		box_close_fd(&archive);
		call_fail_as(call, "BoxReadinessError", "%s", settings_admission_fault());
		return;
	}
	struct lane *lane = archive < 0 ? &quick_lane : &archive_lane;
	struct task *task = g_new(struct task, 1);

	*task = (struct task){ .call = call, .archive = archive, .lane = lane, .retry = retry };
	call->cancel = cancel;
	call->state = task;
	g_queue_push_tail(&lane->waiting, task);
	advance(lane);
}

bool skills_await_named(struct call *call, void (*retry)(struct call *call))
{
	if (!settings_admission_is_on() || !forced_spec_named_skill(call->data) ||
	    !grants_check(call->tenant, call->generation, NULL))
		return false;
	submit(call, -1, retry);
	return true;
}

static void serve_plain(struct call *call)
{
	submit(call, -1, NULL);
}

static void serve_with_archive(struct call *call)
{
	g_autoptr(GError) error = NULL;
	int archive = transfers_take(call_transfers(call), box_json_string(call->data, "file_key"), &error);

	if (archive < 0)
		refuse(call, error);
	else
		submit(call, archive, NULL);
}

static void serve_file_chunk(struct call *call)
{
	g_autoptr(GError) error = NULL;

	if (transfers_add_chunk(call_transfers(call), call->data, &error))
		call_reply(call, json_object());
	else
		refuse(call, error);
}

const struct action skill_actions[] = {
	{ "__file_chunk", serve_file_chunk, true },
	{ "box_preview_skill_zip", serve_with_archive, false },
	{ "box_install_skill_zip", serve_with_archive, false },
	{ "box_list_skills", serve_plain, false },
	{ "box_get_skill", serve_plain, false },
	{ "box_create_skill", serve_plain, false },
	{ "box_update_skill", serve_plain, false },
	{ "box_delete_skill", serve_plain, false },
	{ "box_scan_skill_directory", serve_plain, false },
	{ "box_list_skill_files", serve_plain, false },
	{ "box_read_skill_file", serve_plain, false },
	{ "box_write_skill_file", serve_plain, false },
	{ 0 },
};
