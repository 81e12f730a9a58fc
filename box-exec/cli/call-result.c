#include "box-exec/cli/call-result.h"

#include "box-exec/cli/call-hints.h"
#include "box-exec/cli/excerpt.h"
#include "common/base/json.h"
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
	static const char *const fields[] = { "ok",          "session_id", "backend",    "status",   "exit_code",
					      "duration_ms", "limit_hit",  "unenforced", "isolated", "refused_hosts" };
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

static void on_output(void *user, int stream, const char *bytes, size_t length)
{
	excerpt_add((struct excerpt *)user + stream - 1, bytes, length);
}

json_t *call_run(const struct box_spec *spec, const struct box_launch *launch, struct timeout timeout, GError **error)
{
	struct excerpt streams[2] = { 0 };
	json_auto_t *fields = json_pack("{sf sb s[]}", "timeout_sec", timeout.seconds, "bash", true, "python_skills");
	struct box_request request = { .op = "run", .fields = fields, .spec = spec, .launch = launch };
	struct box_relay relay = { .no_input = true, .output = on_output, .user = streams };
	json_auto_t *reply = box_relay_run(&request, &relay, error);
	json_t *result = reply ? describe(json_object_get(reply, "result"), streams) : NULL;

	if (result)
		call_add_hint(result, reply, spec, launch, timeout);
	excerpt_clear(&streams[0]);
	excerpt_clear(&streams[1]);
	return result;
}
