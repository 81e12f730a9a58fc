#include "box-exec/keeper/result.h"

#include "box-exec/keeper/network.h"
#include "box-exec/keeper/ports.h"
#include "common/base/json.h"
#include "common/toolchains/not-found.h"

json_t *command_result(const struct command *command)
{
	const struct box_exit *exit = &command->exit;
	gint64 ended = command->ended ? command->ended : g_get_monotonic_time();
	const struct box_spec *spec = keeper.sandbox.spec;
	json_t *result = json_pack(
		"{sb ss? ss ss so sI ss? sI sI}", "ok", !command->timed_out && exit->code == 0, "session_id",
		spec->session, "backend", spec->backend, "status", command->timed_out ? "timed_out" : "completed",
		"exit_code", command->timed_out ? json_null() : json_integer((json_int_t)exit->code), "duration_ms",
		(json_int_t)(ended - command->started) / 1000, "limit_hit", command->limit_hit, "peak_memory_bytes",
		(json_int_t)MIN(exit->peak_memory_bytes, G_MAXINT64), "cpu_ms",
		(json_int_t)(exit->cpu_microseconds / 1000));

	for (const char *const *key = (const char *[]){ "isolated", "unenforced", "stand_ins", NULL }; *key; key++)
		json_object_set(result, *key, json_object_get(keeper.enforcement, *key));
	if (command->disk_notice)
		json_object_set_new(result, "disk_notice", json_string(command->disk_notice));
	if (command->protection_notice)
		json_object_set_new(result, "protection_notice", box_json_text(command->protection_notice));
	if (spec->publish && *spec->publish)
		json_object_set_new(result, "ports", ports_describe());
	network_describe_refusals(command, result);
	return result;
}

json_t *command_reply(const struct command *command)
{
	json_t *reply = json_pack("{sb so sO}", "ok", true, "result", command_result(command), "enforcement",
				  keeper.enforcement);

	/* A client that has named only the session cannot tell otherwise what is hidden from it. */
	if (command->exit.code == BOX_EXIT_NOT_FOUND)
		json_object_set_new(reply, "not_found_in", box_spec_to_json(keeper.sandbox.spec, BOX_SPEC_NAMED));
	return reply;
}
