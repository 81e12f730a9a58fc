#include "box-skill/environment/run.h"

#include "common/base/capture.h"
#include "common/base/json.h"
#include "common/client/relay.h"
#include "common/spec/abilities.h"

enum {
	MAX_QUOTED = 1500
};

struct box_spec *run_single_spec(const struct box_spec *spec)
{
	json_auto_t *json = box_spec_to_json(spec, BOX_SPEC_PRIVATE);
	struct box_spec *copy = box_spec_from_json(json);

	g_clear_pointer(&copy->session, g_free);
	copy->automatic = false;
	return copy;
}

bool run_check_isolated(const struct box_spec *spec, GError **error)
{
	const struct box_abilities *backend = box_backend_find(spec->backend);

	return !backend || backend->isolates ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "give --backend local",
			"this needs a sandbox, and the %s backend isolates nothing", spec->backend);
}

struct outcome {
	struct box_answer answer; /* first, for box_answer_take */
	struct box_capture streams[2];
};

static void capture(void *user, int stream, const char *bytes, size_t length)
{
	box_capture_add(&((struct outcome *)user)->streams[stream - 1], bytes, length);
}

/* Python's venv says on stdout what it lacks. */
static const char *last_words(const json_t *result)
{
	const char *text = box_json_string(result, *box_json_string(result, "stderr") ? "stderr" : "stdout");

	return strlen(text) > MAX_QUOTED ? g_utf8_find_next_char(text + strlen(text) - MAX_QUOTED, NULL) : text;
}

static bool check_result(const json_t *result, GError **error)
{
	const char *limit = box_json_string(result, "limit_hit");

	if (box_result_status(result) == 0)
		return true;
	if (g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		return box_fail(error, BOX_TIMED_OUT, "raise --timeout", "it timed out");
	if (limit)
		return box_fail(error, BOX_FAILED, "raise that limit", "it hit the %s limit (--%s)", limit, limit);
	g_autofree char *words = g_strstrip(g_strdelimit(g_strdup(last_words(result)), "\n", ' '));
	const char *hint = box_json_string(result, "refusal") ?: box_json_string(result, "network_notice");

	return box_fail(error, BOX_FAILED, hint, "exit status %d: %s", box_result_status(result), words);
}

char *run_in_sandbox(const struct box_spec *spec, const struct box_launch *launch, json_t *fields, GError **error)
{
	static const struct box_job_handlers handlers = { .output = capture,
							  .notice = box_show_notice,
							  .finished = box_answer_take };
	json_auto_t *taken = fields;
	struct box_request request = { .op = "run", .fields = taken, .spec = spec, .launch = launch };
	struct outcome outcome = { 0 };
	struct box_job *job = box_job_start(&request, &handlers, &outcome, error);

	if (!job)
		return NULL;
	box_job_end_input(job);
	box_answer_wait(&outcome.answer, 0);
	box_job_free(job);
	json_auto_t *reply = outcome.answer.reply;
	json_t *result = json_object_get(reply, "result");

	for (int i = 0; i < 2; i++) {
		if (result)
			box_capture_report(&outcome.streams[i], i ? "stderr" : "stdout", result);
		box_capture_clear(&outcome.streams[i]);
	}
	if (outcome.answer.error)
		g_propagate_error(error, outcome.answer.error);
	return reply && check_result(result, error) ? g_strdup(box_json_string(result, "stdout")) : NULL;
}
