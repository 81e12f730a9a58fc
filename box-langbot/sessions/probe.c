#include "box-langbot/sessions/probe.h"

#include "box-langbot/sessions/wait-queue.h"
#include "common/base/json.h"
#include "common/client/job.h"
#include "common/settings/config.h"
#include "common/spec/abilities.h"

enum {
	PATIENCE_SEC = 10,
	FAILURE_HOLDS_SEC = 3,
};

static struct {
	struct box_job *job;
	GQueue waiting;
	char *subject; /* the settings that were probed */
	json_t *finding;
	gint64 holds_until; /* monotonic */
} probe;

static void conclude(json_t *finding, gint64 holds_until)
{
	g_clear_pointer(&probe.job, box_job_free);
	json_decref(probe.finding);
	probe.finding = finding;
	probe.holds_until = holds_until;
	wait_queue_release(&probe.waiting, NULL);
}

static void conclude_failure(const char *cause, const char *hint)
{
	g_autofree char *reason = g_strjoin("; ", cause, hint, NULL);

	/* LangBot shows only that there are no tools, so the operator has to find the reason here. */
	if (g_strcmp0(reason, box_json_string(probe.finding, "reason")) != 0)
		box_warn("no sandbox is available: %s", reason);
	conclude(json_pack("{sn sb so}", "name", "available", false, "reason", box_json_text(reason)),
		 g_get_monotonic_time() + FAILURE_HOLDS_SEC * G_TIME_SPAN_SECOND);
}

static void on_finished(void *user G_GNUC_UNUSED, json_t *reply, const GError *error)
{
	const json_t *result = json_object_get(reply, "result");

	if (error && box_error_is(error, BOX_NOT_TRIED)) {
		/* All that is free works. Only a backend that uses an image has anything to download or pay for. */
		const char *name = box_backend_candidate(box_config_string("backend"), true, 0)->name;

		conclude(json_pack("{ss sb s[]}", "name", name, "available", true, "unenforced"), G_MAXINT64);
	} else if (error) {
		conclude_failure(error->message, box_error_hint(error));
	} else if (!box_json_bool(result, "ok")) {
		conclude_failure("a shell does not run in the sandbox", "run `box doctor`");
	} else {
		json_t *finding = json_pack("{sO sb sO}", "name", json_object_get(result, "backend"), "available", true,
					    "unenforced", json_object_get(result, "unenforced"));

		if (!box_json_bool(result, "isolated"))
			json_object_set_new(finding, "unsafe_direct_execution", json_true());
		conclude(finding, G_MAXINT64);
	}
}

static void start(const struct box_spec *spec)
{
	static const struct box_job_handlers handlers = { .finished = on_finished };
	json_auto_t *fields = json_pack("{si}", "timeout_sec", PATIENCE_SEC);
	struct box_launch launch = { .script = ":" };
	struct box_request request = { .op = "run", .fields = fields, .spec = spec, .launch = &launch };
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&probe.job, box_job_free);
	if (box_config_require_enabled("running commands", &error))
		probe.job = box_job_start(&request, &handlers, NULL, &error);
	if (error)
		on_finished(NULL, NULL, error);
}

void probe_refresh(void)
{
	g_autoptr(BoxSpec) spec = box_spec_new(NULL);
	g_autofree char *subject = g_strconcat(spec->backend, " ", spec->private_path, NULL);

	if (g_strcmp0(subject, probe.subject) != 0)
		g_clear_pointer(&probe.finding, json_decref);
	else if (probe.job || g_get_monotonic_time() < probe.holds_until)
		return;
	g_free(probe.subject);
	probe.subject = g_steal_pointer(&subject);
	spec->trial = true;
	spec->log = false;
	start(spec);
}

bool probe_await(struct call *call, void (*resume)(struct call *call))
{
	probe_refresh();
	if (probe.job)
		wait_queue_add(&probe.waiting, call, resume);
	return probe.job != NULL;
}

json_t *probe_finding(void)
{
	if (probe.finding)
		return json_copy(probe.finding);
	return json_pack("{sn sb ss}", "name", "available", false, "reason", "the backend is still being tried");
}

void probe_doubt(void)
{
	probe.holds_until = 0;
}

void probe_stop(void)
{
	while (probe.job)
		g_main_context_iteration(NULL, TRUE);
}
