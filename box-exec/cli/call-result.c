#include "box-exec/cli/call-result.h"

#include "box-exec/cli/call-hints.h"
#include "box-exec/cli/excerpt.h"
#include "box-exec/cli/saved-output.h"
#include "common/base/json.h"
#include "common/base/screen.h"
#include "common/client/relay.h"

static json_t *preview(const json_t *result)
{
	json_t *out = json_object_get(result, "stdout"), *err = json_object_get(result, "stderr");

	if (!json_string_length(out) || !json_string_length(err))
		return json_incref(json_string_length(out) ? out : err);
	return json_pack("s+%++%", "stdout:\n", json_string_value(out), json_string_length(out), "\n\nstderr:\n",
			 json_string_value(err), json_string_length(err));
}

/* The keeper's other fields would only cost the model tokens. */
static json_t *describe(const json_t *outcome, struct excerpt streams[2])
{
	static const char *const fields[] = { "ok",        "session_id",    "backend",   "status",
					      "exit_code", "duration_ms",   "limit_hit", "unenforced",
					      "isolated",  "refused_hosts", "ports" };
	json_t *result = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		json_object_set(result, fields[i], json_object_get(outcome, fields[i]));
	excerpt_report(&streams[0], "stdout", result);
	excerpt_report(&streams[1], "stderr", result);
	bool truncated = box_json_bool(result, "stdout_truncated") || box_json_bool(result, "stderr_truncated");

	json_object_set_new(result, "preview", preview(result));
	json_object_set_new(result, "truncated", json_boolean(truncated));
	return result;
}

struct output {
	struct box_screen *screens[2];
	struct excerpt excerpts[2];
};

/* NULL bytes end the stream. */
static void on_output(void *user, int stream, const char *bytes, size_t length)
{
	struct output *output = user;
	g_autoptr(GString) text = g_string_new(NULL);

	if (bytes)
		box_screen_feed(output->screens[stream - 1], bytes, length, text);
	else
		box_screen_finish(output->screens[stream - 1], text);
	excerpt_add(&output->excerpts[stream - 1], text->str, text->len);
}

json_t *call_run(const struct box_spec *spec, const struct box_launch *launch, struct timeout timeout, GError **error)
{
	struct output output = { .screens = { box_screen_new(), box_screen_new() } };
	json_auto_t *fields = json_pack("{sf sb s[]}", "timeout_sec", timeout.seconds, "bash", true, "python_skills");
	struct box_request request = { .op = "run", .fields = fields, .spec = spec, .launch = launch };
	struct box_relay relay = { .no_input = true, .output = on_output, .user = &output };
	json_auto_t *reply = box_relay_run(&request, &relay, error);

	on_output(&output, 1, NULL, 0);
	on_output(&output, 2, NULL, 0);
	json_t *result = reply ? describe(json_object_get(reply, "result"), output.excerpts) : NULL;

	json_object_set(result, "checkpoint", json_object_get(reply, "checkpoint"));
	if (result)
		call_add_hint(result, reply, spec, launch, timeout);
	if (box_json_bool(result, "truncated"))
		saved_output_report(spec, &output.excerpts[0].whole, &output.excerpts[1].whole, result);
	for (int i = 0; i < 2; i++) {
		box_screen_free(output.screens[i]);
		excerpt_clear(&output.excerpts[i]);
	}
	return result;
}
