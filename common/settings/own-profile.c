#include "common/settings/own-profile.h"

#include "common/base/json.h"
#include "common/base/typo.h"
#include "common/settings/profile-flags.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"

static const struct box_setting flags[] = {
	{ "memory", BOX_SETTING_INT, NULL, BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB },
	{ "cpus", BOX_SETTING_REAL, NULL, BOX_MIN_CPUS, BOX_MAX_CPUS },
	{ "pids", BOX_SETTING_INT, NULL, 1, BOX_MAX_PIDS },
	{ "disk", BOX_SETTING_INT, NULL, 0, G_MAXINT },
	{ "timeout", BOX_SETTING_INT, NULL, 1, 365 * 86400 },
	{ "network", BOX_SETTING_NETWORK, NULL, 0, 0 },
	{ "allow-host", BOX_SETTING_HOSTS, NULL, 0, 0 },
	{ "secret", BOX_SETTING_SECRET_RULES, NULL, 0, 0 },
	{ "publish", BOX_SETTING_PORTS, NULL, 0, 0 },
	{ "mount", BOX_SETTING_PATHS, NULL, 0, 0 },
	{ "env", BOX_SETTING_SECRET, NULL, 0, 0 },
	{ "workdir", BOX_SETTING_TEXT, NULL, 0, 0 },
	{ "backend", BOX_SETTING_NAME, NULL, 0, 0 },
	{ "image", BOX_SETTING_TEXT, NULL, 0, 0 },
	{ "writable-root", BOX_SETTING_BOOL, NULL, 0, 0 },
	{ "no-toolchains", BOX_SETTING_BOOL, NULL, 0, 0 },
	{ "checkpoint", BOX_SETTING_BOOL, NULL, 0, 0 },
	{ "protect", BOX_SETTING_WORKSPACE_PATHS, NULL, 0, 0 },
	{ "unprotect", BOX_SETTING_WORKSPACE_PATHS, NULL, 0, 0 },
};

bool box_own_profile_declare(const char *name, const char *source, GError **error)
{
	return box_profile_own(name) || box_fail(error, BOX_BAD_CONFIG, "give yours another name",
						 "%s: the profile %s is built in", source, name);
}

/* A key that was passed over could be a restriction. */
static const struct box_setting *find_flag(const char *key, GError **error)
{
	g_autoptr(GString) hint = g_string_new("a profile's keys are these flags' names:");

	for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
		if (box_is_same_word(flags[i].key, key))
			return &flags[i];
		g_string_append_printf(hint, "%s %s", i ? "," : "", flags[i].key);
	}
	box_fail(error, BOX_BAD_CONFIG, hint->str, "is an unknown key");
	return NULL;
}

static json_t *as_list(json_t *value)
{
	if (json_is_null(value))
		return json_array();
	return json_is_string(value) ? json_pack("[O]", value) : json_incref(value);
}

static bool is_list_of_texts(const json_t *list)
{
	g_auto(GStrv) texts = box_json_to_strv(list);

	return json_is_array(list) && g_strv_length(texts) == json_array_size(list);
}

static json_t *assignments_of(json_t *mapping)
{
	json_t *list = json_array(), *value;
	const char *name;

	json_object_foreach (mapping, name, value) {
		if (json_is_string(value))
			json_array_append_new(list, json_sprintf("%s=%s", name, json_string_value(value)));
		else
			json_array_append_new(list, json_is_null(value) ? json_string(name) : json_null());
	}
	return list;
}

static json_t *check_variables(json_t *value, GError **error)
{
	json_auto_t *list = json_is_object(value) ? assignments_of(value) : as_list(value);

	if (is_list_of_texts(list))
		return json_incref(list);
	box_fail(error, BOX_BAD_CONFIG, NULL, "must map names to values, or be a list of KEY[=VALUE]");
	return NULL;
}

/* Only the part before any colon is a path on the host. */
static json_t *check_mounts(json_t *value, const char *base, GError **error)
{
	static const struct box_setting path = { .type = BOX_SETTING_PATH };
	json_auto_t *list = as_list(value), *mounts = json_array();
	json_t *mount;
	size_t i;

	if (!is_list_of_texts(list)) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a list of SOURCE[:TARGET[:ro|rw]]");
		return NULL;
	}
	json_array_foreach (list, i, mount) {
		const char *text = json_string_value(mount), *rest = strchrnul(text, ':');
		json_auto_t *typed = json_stringn(text, rest - text),
			    *source = box_setting_check(&path, typed, base, NULL);
		g_autofree char *whole =
			g_strconcat(json_is_string(source) ? json_string_value(source) : "", rest, NULL);

		json_array_append_new(mounts, json_string_nocheck(whole));
	}
	return json_incref(mounts);
}

static json_t *check_value(const struct box_setting *flag, json_t *value, const char *base, GError **error)
{
	if (g_str_equal(flag->key, "env"))
		return check_variables(value, error);
	if (g_str_equal(flag->key, "mount"))
		return check_mounts(value, base, error);
	return box_setting_check(flag, value, base, error);
}

static void take_limit(struct box_profile *profile, const char *flag, const json_t *value)
{
	if (g_str_equal(flag, "memory"))
		profile->memory_mb = (int)json_integer_value(value);
	else if (g_str_equal(flag, "cpus"))
		profile->cpus = json_number_value(value);
	else if (g_str_equal(flag, "pids"))
		profile->pids = (int)json_integer_value(value);
	else if (g_str_equal(flag, "timeout"))
		profile->max_timeout_sec = (int)json_integer_value(value);
}

static bool set_flag(struct box_own_profile *own, const char *key, json_t *value, const char *source, const char *base,
		     GError **error)
{
	struct box_profile *profile = own->profile;
	const struct box_setting *flag = find_flag(key, error);
	json_auto_t *checked = flag ? check_value(flag, value, base, error) : NULL;

	if (!checked || json_is_null(checked))
		return checked != NULL;
	if (box_profile_flag(profile, flag->key))
		return box_fail(error, BOX_BAD_CONFIG, "keep one of the two", "is already set");
	json_object_set_new(own->flags, flag->key,
			    json_pack("{sO so}", "value", checked, "source", box_json_text(source)));
	take_limit(profile, flag->key, checked);
	if (g_strcmp0(json_string_value(box_profile_flag(profile, "network")), "off") == 0 &&
	    box_profile_flag(profile, "allow-host"))
		return box_fail(error, BOX_BAD_CONFIG, "leave one of them out", "has allow-host with the network off");
	return true;
}

bool box_own_profile_set(const char *name, const char *flag, json_t *value, const char *source, const char *base,
			 GError **error)
{
	if (!box_own_profile_declare(name, source, error))
		return false;
	if (set_flag(box_profile_own(name), flag, value, source, base, error))
		return true;
	g_prefix_error(error, "%s: box.profiles.%s.%s ", source, name, flag);
	return false;
}

static json_t *mask_variables(const json_t *variables)
{
	json_t *masked = json_array(), *variable;
	size_t i;

	json_array_foreach (variables, i, variable) {
		const char *text = json_string_value(variable), *equals = strchrnul(text, '=');

		json_array_append_new(masked,
				      json_sprintf("%.*s%s", (int)(equals - text), text, *equals ? "=********" : ""));
	}
	return masked;
}

void box_own_profiles_describe(json_t *settings)
{
	for (const GSList *link = box_own_profiles(); link; link = link->next) {
		const struct box_own_profile *own = link->data;
		const struct box_profile *profile = own->profile;
		const char *flag;
		json_t *setting;

		json_object_foreach (own->flags, flag, setting) {
			g_autofree char *key = g_strdup_printf("box.profiles.%s.%s", profile->name, flag);
			json_t *shown = json_copy(setting);

			if (g_str_equal(flag, "env"))
				json_object_set_new(shown, "value", mask_variables(box_profile_flag(profile, flag)));
			json_object_set_new(settings, key, shown);
		}
	}
}
