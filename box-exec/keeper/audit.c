#include "box-exec/keeper/audit.h"

#include "box-exec/keeper/result.h"
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/base/text.h"

/* Whether it is logged, and where, is up to whoever asked for the command, and not who started the session. */
struct audit_entry {
	struct box_spec *spec;
	json_t *fields;
};

struct audit_entry *audit_entry_new(const json_t *request, const struct box_launch *launch)
{
	struct box_spec *session = keeper.sandbox.spec;
	json_t *given = json_object_get(request, "spec");
	/* The server that owns a session sends only the mounts to add. */
	bool is_whole = json_object_get(given, "log") != NULL;
	json_auto_t *spec = is_whole || !session ? json_incref(given) : box_spec_to_json(session, BOX_SPEC_PRIVATE);

	if (!box_json_bool(spec, "log"))
		return NULL;
	struct audit_entry *entry = g_new(struct audit_entry, 1);
	g_autofree char *now = box_timestamp(g_get_real_time());

	/* The session's network decisions may be this command's. */
	if (session)
		session->log = true;
	*entry = (struct audit_entry){ box_spec_from_json(spec), box_audit_command(launch) };
	json_object_set(entry->fields, "process", json_object_get(request, "process"));
	json_object_set_new(entry->fields, "started_at", json_string(now));
	return entry;
}

void audit_entry_free(struct audit_entry *entry)
{
	if (!entry)
		return;
	box_spec_free(entry->spec);
	json_decref(entry->fields);
	g_free(entry);
}

void audit_note_checkpoint(struct audit_entry *entry, const char *id)
{
	if (entry && id)
		json_object_set_new(entry->fields, "checkpoint", json_string(id));
}

/* A caller that joins a session may have asked for less than that has. */
static void write_line(const struct audit_entry *entry, json_t *fields)
{
	if (keeper.sandbox.spec)
		json_object_update_new(fields, box_audit_rights(keeper.sandbox.spec));
	box_audit(entry->spec, "command", fields);
}

void audit_refusal(const struct audit_entry *entry, const GError *error)
{
	if (entry)
		write_line(entry, box_audit_refused(json_copy(entry->fields), error));
}

void audit_start(const struct audit_entry *entry)
{
	if (!entry)
		return;
	json_t *fields = json_copy(entry->fields);

	json_object_set_new(fields, "outcome", json_string("started"));
	write_line(entry, fields);
}

void audit_input(const char *process, char *text, const char *checkpoint)
{
	struct box_spec spec = *keeper.sandbox.spec;
	g_autofree char *shown = text ? box_audit_command_text(&(struct box_launch){ .script = text }) : NULL;

	spec.log = true;
	box_audit(&spec, "command",
		  json_pack("{ss ss so ss ss*}", "action", "input", "process", process, text ? "command" : "hidden",
			    text ? box_json_text(shown) : json_true(), "outcome", "ok", "checkpoint", checkpoint));
}

static const char *name_outcome(const struct command *command)
{
	if (command->timed_out)
		return "timed_out";
	if (!command->ended)
		return "lost";
	/* Signal 0 only closes the input, which a server takes as its cue to exit. */
	if (command->ending && command->last_signal)
		return "killed";
	return command->exit.code == 0 ? "ok" : "failed";
}

void audit_end(struct command *command)
{
	static const char *const measured[] = { "exit_code", "limit_hit", "cpu_ms", "peak_memory_bytes", NULL };
	static const char *const always[] = { "duration_ms", "backend", "unenforced", NULL };
	struct audit_entry *entry = g_steal_pointer(&command->audit);

	if (!entry)
		return;
	json_auto_t *result = command_result(command);
	json_t *fields = json_incref(entry->fields);

	json_object_set_new(fields, "outcome", json_string(name_outcome(command)));
	for (const char *const *key = measured; *key; key++)
		json_object_set(fields, *key, command->ended ? json_object_get(result, *key) : json_null());
	for (const char *const *key = always; *key; key++)
		json_object_set(fields, *key, json_object_get(result, *key));
	if (!command->ended && keeper.end)
		json_object_set_new(fields, "error", box_json_text(keeper.end->message));
	write_line(entry, fields);
	audit_entry_free(entry);
}

void audit_end_all(void)
{
	GHashTableIter each;
	void *command;

	g_hash_table_iter_init(&each, keeper.commands);
	while (g_hash_table_iter_next(&each, NULL, &command))
		audit_end(command);
}
