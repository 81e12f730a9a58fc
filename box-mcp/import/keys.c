#include "box-mcp/import/keys.h"

#include "common/base/json.h"
#include "common/settings/setting.h"

enum meaning {
	PLAIN,
	GROUP, /* as an object, it holds more of the entry's keys */
	VARIABLES,
	SWITCHES_OFF,
	SWITCHES_ON,
	LISTS_ALLOWED,
	FORBIDS,
	CLIENTS_OWN, /* labels and approvals: nothing that a hosted server would notice */
};

static const struct key {
	const char *name; /* in the common form */
	enum meaning meaning;
	const char *spellings[24];
} keys[] = {
	{ "type", PLAIN, { "type", "transportType", "mode" } },
	{ "type", GROUP, { "transport" } },
	{ "url", PLAIN, { "url", "serverUrl", "httpUrl" } },
	{ "headers", PLAIN, { "headers" } },
	{ "oauth", FORBIDS, { "oauth" } },
	{ "command", GROUP, { "command" } },
	{ "args", PLAIN, { "args" } },
	{ "env", VARIABLES, { "env", "environment" } },
	{ "envFile", PLAIN, { "envFile" } },
	{ "cwd", PLAIN, { "cwd" } },
	{ "timeout", PLAIN, { "timeout" } },
	{ "box", PLAIN, { "box" } },
	{ "disabled", SWITCHES_OFF, { "disabled" } },
	{ "disabled", SWITCHES_ON, { "enabled", "enable", "isActive" } },
	{ "limit", LISTS_ALLOWED, { "tools", "includeTools", "enabledTools" } },
	{ "limit", FORBIDS, { "disabledTools", "excludeTools", "sandboxEnabled" } },
	{ NULL,
	  CLIENTS_OWN,
	  { "name", "title", "description", "comment", "icon", "version", "gallery", "source", "autoApprove",
	    "alwaysAllow", "trust", "dev", "watchPaths" } },
};

static const struct key *find_key(const char *written)
{
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		for (const char *const *spelling = keys[i].spellings; *spelling; spelling++)
			if (g_ascii_strcasecmp(written, *spelling) == 0)
				return &keys[i];
	return NULL;
}

static bool refuse(GError **error, const char *written, const char *complaint)
{
	return box_fail(error, BOX_BAD_CONFIG, "nothing was changed", "\"%s\" %s", written, complaint);
}

static bool set_once(json_t *object, const char *name, const char *written, json_t *value, GError **error)
{
	const json_t *earlier = json_object_get(object, name);

	if (earlier && !json_equal(earlier, value))
		return refuse(error, written, "is given twice, with different values");
	return json_object_set(object, name, value) == 0;
}

static bool take_variables(json_t *form, const char *written, json_t *variables, GError **error)
{
	const char *name;
	json_t *value;

	if (!json_is_object(variables))
		return refuse(error, written, "must be an object");
	if (!json_object_get(form, "env"))
		json_object_set_new(form, "env", json_object());
	json_object_foreach (variables, name, value)
		if (!set_once(json_object_get(form, "env"), name, name, value, error))
			return false;
	return true;
}

static bool take_switch(json_t *form, const char *written, const json_t *value, bool off, GError **error)
{
	g_autofree char *text = json_is_string(value)   ? g_strdup(json_string_value(value))
				: json_is_number(value) ? g_strdup_printf("%g", json_number_value(value))
							: box_json_dump(value);
	bool truth;

	if (!box_text_to_bool(g_strstrip(text), &truth))
		return refuse(error, written, "must be true or false");
	return truth != off || json_object_set_new(form, "disabled", json_true()) == 0;
}

static bool restricts(enum meaning meaning, const json_t *value)
{
	if (meaning == LISTS_ALLOWED)
		return !box_json_contains(value, "*");
	return json_is_array(value) ? json_array_size(value) > 0 : !json_is_false(value);
}

/* --tools takes whole names, so an empty list or a pattern cannot be put that way. */
static bool are_tool_names(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!g_regex_match_simple("^[^\\s,*?(]+\\z", json_string_value(json_array_get(list, i)) ?: "", 0, 0))
			return false;
	return json_array_size(list) > 0;
}

static bool take_all(json_t *form, json_t *object, bool in_command, GError **error);

static bool take(json_t *form, const struct key *key, const char *written, json_t *value, GError **error)
{
	if (key->meaning == GROUP && json_is_object(value))
		return take_all(form, value, g_str_equal(key->name, "command"), error);
	if (key->meaning == PLAIN || key->meaning == GROUP)
		return set_once(form, key->name, written, value, error);
	if (key->meaning == VARIABLES)
		return take_variables(form, written, value, error);
	if (key->meaning == SWITCHES_OFF || key->meaning == SWITCHES_ON)
		return take_switch(form, written, value, key->meaning == SWITCHES_OFF, error);
	if (key->meaning == LISTS_ALLOWED && are_tool_names(value) && !json_object_get(form, "tools"))
		return json_object_set(form, "tools", value) == 0;
	if (key->meaning != CLIENTS_OWN && restricts(key->meaning, value))
		json_object_set_new(form, key->name, json_string(written));
	return true;
}

/* JSON has no comments, so people write them as keys. */
static bool is_comment(const char *written)
{
	return *written == '_' || *written == '$' || g_str_has_prefix(written, "//");
}

static bool take_all(json_t *form, json_t *object, bool in_command, GError **error)
{
	const char *written;
	json_t *value;

	json_object_foreach (object, written, value) {
		/* Zed has "command": {"path", "args", "env"}. */
		const struct key *key = find_key(in_command && g_str_equal(written, "path") ? "command" : written);

		if (json_is_null(value) || is_comment(written))
			continue;
		if (!key)
			json_array_append_new(json_object_get(form, "unknown"), json_string(written));
		else if (!take(form, key, written, value, error))
			return false;
	}
	return true;
}

json_t *import_keys_read(json_t *entry, GError **error)
{
	json_auto_t *form = json_pack("{s[]}", "unknown");

	return take_all(form, entry, false, error) ? json_incref(form) : NULL;
}

bool import_keys_refuse(const char *key, GError **error)
{
	return box_fail(
		error, BOX_BAD_CONFIG,
		"an entry has command, args, env, envFile, cwd, url, headers, timeout and disabled; mend the key or "
		"take it out, or choose other entries with --only",
		"box does not know the key \"%s\"", key);
}
