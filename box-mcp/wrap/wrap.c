#include "box-mcp/wrap/wrap.h"

#include "box-mcp/import/keys.h"
#include "box-mcp/import/lists.h"
#include "box-mcp/servers/mask.h"
#include "box-mcp/servers/server.h"
#include "box-mcp/wrap/edits.h"
#include "box-mcp/wrap/words.h"
#include "common/base/json.h"
#include "common/base/program.h"

struct work {
	struct wrapping *wrapping;
	struct edits edits;
	const char *box;
};

struct entry {
	const char *name;
	json_t *form, *words;
};

static bool skip(const struct work *work, const struct entry *entry, const char *reason)
{
	return json_array_append_new(work->wrapping->skipped,
				     json_pack("{ss ss}", "name", entry->name, "reason", reason)) == 0;
}

static json_t *masked(const json_t *form, const json_t *words)
{
	json_auto_t *server = json_pack("{s{}}", "env");
	json_t *shown = json_array(), *value;
	const char *key, *before = "";
	size_t i;

	json_object_foreach (json_object_get(form, "env"), key, value)
		if (json_is_string(value))
			json_object_set(json_object_get(server, "env"), key, value);
	json_array_foreach (words, i, value) {
		g_autofree char *text = json_is_string(value) ? mask_argument(server, before, json_string_value(value))
					: json_is_number(value) ? g_strdup_printf("%.15g", json_number_value(value))
								: box_json_dump(value);

		json_array_append_new(shown, box_json_text(text));
		before = json_is_string(value) ? json_string_value(value) : "";
	}
	return shown;
}

/* The words from `start` to `end` become `others`, which may be NULL. */
static bool note_change(const struct work *work, const struct entry *entry, size_t start, size_t end,
			const json_t *others)
{
	json_auto_t *after = json_copy(entry->words);

	for (size_t i = start; i < end; i++)
		json_array_remove(after, start);
	for (size_t i = 0; i < json_array_size(others); i++)
		json_array_insert(after, start + i, json_array_get(others, i));
	return json_array_append_new(work->wrapping->changes, json_pack("{ss so so}", "name", entry->name, "before",
									masked(entry->form, entry->words), "after",
									masked(entry->form, after))) == 0;
}

static bool unwrap(struct work *work, const struct entry *entry)
{
	size_t count = words_separator(entry->words) + 1;
	const json_t *command = json_object_get(entry->form, "command");

	if (!words_after_run(entry->words))
		return skip(work, entry, "it does not start with `box mcp run`");
	for (size_t i = 0; i < count; i++)
		if (g_str_has_prefix(words_at(entry->words, i), "--image"))
			return skip(work, entry, "its program is an image's, and would not run without box");
	for (size_t i = 0; i <= count; i++)
		if (!json_is_string(json_array_get(entry->words, i)) ||
		    !g_str_equal(words_at(entry->words, count - 1), "--") ||
		    (json_is_array(command) && i >= json_array_size(command)))
			return skip(work, entry, "no \"--\" stands before its command");
	edits_unwrap(&work->edits, entry->form, count);
	return note_change(work, entry, 0, count, NULL);
}

/* The client reads the entry's envFile, and gives box its variables too. */
static json_t *variables_of(struct import *import, const struct entry *entry)
{
	json_auto_t *bare =
		json_pack("{ss sO*}", "command", "true", "envFile", json_object_get(entry->form, "envFile"));
	json_auto_t *server = import_entry(import, entry->name, bare);
	json_t *variables = json_incref(json_object_get(server, "env"));

	json_object_update(variables, json_object_get(entry->form, "env"));
	return variables;
}

static bool has_sequence(const json_t *words, const json_t *sequence)
{
	for (size_t start = 0; start < words_separator(words); start++) {
		size_t same = 0;

		while (json_equal(json_array_get(words, start + same), json_array_get(sequence, same)))
			same++;
		if (same == json_array_size(sequence))
			return true;
	}
	return false;
}

/* The flags that `present`, the words of an entry that already runs box, lacks. It may be NULL. */
static json_t *missing_flags(const struct work *work, json_t *variables, const json_t *present)
{
	json_t *flags = json_array(), *value;
	const char *name;
	size_t i;

	json_array_foreach (work->wrapping->flags, i, value)
		if (!has_sequence(present, value))
			json_array_extend(flags, value);
	json_object_foreach (variables, name, value) {
		if (json_is_null(value) || words_pass_variable(present, name) || words_pass_variable(flags, name))
			continue;
		json_array_append_new(flags, json_string("-e"));
		json_array_append_new(flags, json_string(name));
	}
	return flags;
}

/* Warns of what the server will miss inside. Where only the client can fill in a placeholder, the start will warn. */
static bool check(struct import *import, const struct entry *entry)
{
	const struct work *work = import->user;
	g_autoptr(GError) unknown = NULL;
	struct import trial = *import;

	trial.error = &unknown;
	trial.opencode = json_is_array(json_object_get(entry->form, "command"));
	json_auto_t *server = import_entry(&trial, entry->name, entry->form);

	return !server || server_check(entry->name, server, work->wrapping->tenant, import->error);
}

static const char *reason_to_leave(const struct entry *entry)
{
	const char *program = json_string_value(json_array_get(entry->words, 0));

	if (words_start_with(entry->words, "box") || words_start_with(entry->words, "box-mcp"))
		return "it runs box itself";
	if (words_start_with(entry->words, "docker") || words_start_with(entry->words, "podman"))
		return "a sandbox cannot reach its container engine; write `box mcp run --image IMAGE` in its place";
	if (json_array_size(entry->words) == 1 && strchr(program, ' ') && !g_file_test(program, G_FILE_TEST_EXISTS))
		return "its \"command\" is a whole command line; move the arguments to \"args\"";
	return NULL;
}

static bool wrap(struct import *import, const struct entry *entry)
{
	struct work *work = import->user;
	size_t after_run = words_after_run(entry->words);

	if (!after_run && reason_to_leave(entry))
		return skip(work, entry, reason_to_leave(entry));
	json_auto_t *variables = variables_of(import, entry);
	json_auto_t *flags = variables ? missing_flags(work, variables, after_run ? entry->words : NULL) : NULL;
	json_auto_t *prefix = json_pack("[oss]", box_json_text(work->box), "mcp", "run");

	if (!flags || (after_run && json_array_size(flags) == 0))
		return flags != NULL;
	if (after_run) {
		edits_insert(&work->edits, json_array_get(entry->words, after_run - 1), flags);
		return note_change(work, entry, after_run, after_run, flags);
	}
	json_array_extend(prefix, flags);
	json_array_append_new(prefix, json_string("--"));
	edits_wrap(&work->edits, entry->form, prefix);
	return check(import, entry) && note_change(work, entry, 0, 0, prefix);
}

static bool take_entry(struct import *import, const char *name, json_t *written)
{
	struct work *work = import->user;

	if (!json_is_object(written))
		return import_refuse(import, name, "an object");
	json_auto_t *form = import_keys_read(written, import->error);
	json_auto_t *words = words_of_entry(form);
	const json_t *args = json_object_get(form, "args");
	struct entry entry = { name, form, words };

	if (!form)
		return false;
	if (!json_object_get(form, "command"))
		return skip(work, &entry, "it starts no program here");
	if (!*words_at(words, 0))
		return import_refuse(import, "command", "the name of a program");
	if (args ? !json_is_array(args) : json_object_get(written, "args") != NULL)
		return import_refuse(import, "args", "a list");
	return work->wrapping->undo ? unwrap(work, &entry) : wrap(import, &entry);
}

/* A desktop program has a short PATH, and a config that is shared is better without one machine's paths. */
static char *name_of_box(void)
{
	g_autofree char *path = box_program_path("box");
	bool on_every_path = !path || g_str_equal(path, "/usr/bin/box") || g_str_equal(path, "/usr/local/bin/box");

	return on_every_path ? g_strdup("box") : g_canonicalize_filename(path, NULL);
}

GString *wrap_config(struct wrapping *wrapping, GError **error)
{
	g_auto(JsoncFile) file = { 0 };
	g_autofree char *box = name_of_box();
	struct work work = { .wrapping = wrapping, .box = box };
	struct import import = {
		.model = wrapping->model, .only = wrapping->only, .take = take_entry, .user = &work, .error = error
	};

	if (!jsonc_open(&file, wrapping->path, error))
		return NULL;
	edits_begin(&work.edits, &file);
	bool done = import_lists_read(&import, file.root, wrapping->path);
	g_autoptr(GString) text = edits_end(&work.edits);

	return done ? g_steal_pointer(&text) : NULL;
}
