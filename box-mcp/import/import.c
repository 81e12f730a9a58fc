#include "box-mcp/import/import.h"

#include "box-mcp/import/entry.h"
#include "box-mcp/import/jsonc.h"
#include "box-mcp/import/keys.h"
#include "box-mcp/import/lists.h"
#include "box-mcp/servers/registry.h"
#include "box-mcp/servers/server.h"
#include "common/base/json.h"

static bool runs_box(json_t *entry)
{
	const json_t *given = jsonc_member(entry, "command");
	const char *command = json_string_value(json_is_array(given) ? json_array_get(given, 0) : given);
	g_autofree char *program = g_path_get_basename(command ? command : "");

	return g_str_equal(program, "box-mcp") ||
	       (g_str_equal(program, "box") &&
		(box_json_contains(jsonc_member(entry, "args"), "mcp") || box_json_contains(given, "mcp")));
}

static bool has_type(const json_t *entry, const char *pattern)
{
	return g_regex_match_simple(pattern, box_json_string(entry, "type") ?: "", G_REGEX_CASELESS, 0);
}

static bool is_remote(json_t *entry)
{
	if (!jsonc_member(entry, "command"))
		return !has_type(entry, "^(stdio|local)$") &&
		       (jsonc_member(entry, "url") || jsonc_member(entry, "type"));
	return jsonc_member(entry, "url") && !has_type(entry, "^(stdio|local|)$");
}

static char *reason_to_skip(const struct import *import, const char *name, json_t *entry)
{
	const char *kind = box_json_string(entry, "type"), *limit = box_json_string(entry, "limit");

	if (!kind && g_regex_match_simple("/sse/?($|\\?)", box_json_string(entry, "url") ?: "", 0, 0))
		kind = "sse";
	if (is_remote(entry) && kind && !has_type(entry, "^(remote|(streamable[-_]?)?http)$"))
		return g_strdup_printf("its transport is %s, and box speaks only stdio and Streamable HTTP", kind);
	if (is_remote(entry) && jsonc_member(entry, "oauth"))
		return g_strdup("it logs in with OAuth, and box can only send headers");
	if (jsonc_member(entry, "disabled") || box_json_contains(import->excluded, name) ||
	    (json_is_array(import->allowed) && !box_json_contains(import->allowed, name)))
		return g_strdup("it is disabled");
	if (limit)
		return g_strdup_printf(
			"it is restricted by \"%s\", which box would not hold it to; take that key out, and "
			"narrow it with box's own flags",
			limit);
	return runs_box(entry) ? g_strdup("it runs box itself") : NULL;
}

/* LangBot writes its own records, and may add keys to them that nobody can take out. */
static bool check_keys(struct import *import, const char *name, const json_t *entry)
{
	const json_t *unknown = json_object_get(entry, "unknown");

	for (size_t i = 0; i < json_array_size(unknown); i++) {
		const char *key = json_string_value(json_array_get(unknown, i));

		if (!import->literal)
			return import_keys_refuse(key, import->error);
		box_warn("%s: its %s is not used", name, key);
	}
	return true;
}

/* Of a LangBot record, the other keys are its database's. */
static json_t *common_form(struct import *import, const char *name, json_t *entry)
{
	json_t *extra = jsonc_member(entry, "extra_args");
	json_auto_t *whole = json_copy(extra ? extra : entry);

	if (!json_is_object(whole)) {
		import_refuse(import, extra ? "extra_args" : name, "an object");
		return NULL;
	}
	import->literal = extra != NULL;
	for (const char *const *key = (const char *[]){ "mode", "enable", "enabled", "disabled", NULL }; extra && *key;
	     key++)
		json_object_set(whole, *key, jsonc_member(entry, *key));
	return import_keys_read(whole, import->error);
}

/* Clients allow any text, but the name becomes part of each tool's. */
static char *usable_name(const char *written)
{
	GString *name = g_string_new(NULL);
	g_autoptr(GError) unusable = NULL;

	if (registry_check_name(written, &unusable))
		return g_string_free(g_string_append(name, written), FALSE);
	for (const char *at = written; *at && name->len < REGISTRY_MAX_NAME - 10; at++) {
		if (g_ascii_isalnum(*at) && name->len > 0 && !g_ascii_isalnum(at[-1]))
			g_string_append_c(name, '-');
		if (g_ascii_isalnum(*at))
			g_string_append_c(name, *at);
	}
	if (name->len == 0 || !g_str_is_ascii(written)) {
		g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, written, -1);

		g_string_append_printf(name, "%s-%.6s", name->len ? "" : "server", hash);
	}
	box_warn("\"%s\" is named %s here", written, name->str);
	return g_string_free(name, FALSE);
}

static bool skip(struct import *import, const char *written, const char *reason)
{
	return json_array_append_new(import->skipped, json_pack("{ss ss}", "name", written, "reason", reason)) == 0;
}

/* A remote server runs nothing here, so one that box cannot take does not hold up those that need a sandbox. */
static bool skip_failed(struct import *import, const char *written)
{
	g_autoptr(GError) failure = g_steal_pointer(import->error);

	return skip(import, written, failure->message);
}

static bool take_entry(struct import *import, const char *written, json_t *entry)
{
	json_auto_t *form = common_form(import, written, entry);

	if (!form)
		return false;
	g_autofree char *reason = reason_to_skip(import, written, form);

	if (reason)
		return skip(import, written, reason);
	g_autofree char *name = usable_name(written);

	import->opencode = json_is_array(jsonc_member(form, "command")) || has_type(form, "^remote$");
	json_auto_t *server = check_keys(import, name, form)
				      ? (is_remote(form) ? import_remote_entry : import_entry)(import, name, form)
				      : NULL;
	const json_t *other = json_object_get(import->servers, name);

	/* As with its other keys, a flag of the import's own comes first. */
	json_object_update_missing_new(json_object_get(server, "options"),
				       json_pack("{sO*}", "tools", json_object_get(form, "tools")));
	if (!server && is_remote(form) && !import->only)
		return skip_failed(import, written);
	if (server && other && !server_same(server, other))
		return box_fail(import->error, BOX_BAD_CONFIG, "rename one, or choose other entries with --only",
				"two different entries would be named %s", name);
	return server && json_object_set(import->servers, name, server) == 0;
}

json_t *import_file(const char *path, const json_t *model, char **only, json_t *skipped, GError **error)
{
	json_auto_t *root = jsonc_load(path, error);
	json_auto_t *servers = json_object();
	struct import import = {
		.model = model, .only = only, .servers = servers, .skipped = skipped, .take = take_entry, .error = error
	};

	return root && import_lists_read(&import, root, path) ? json_incref(servers) : NULL;
}
