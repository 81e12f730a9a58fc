#include "common/settings/setting.h"

#include "common/base/json.h"
#include "common/settings/hosts.h"
#include "common/settings/ports.h"
#include "common/settings/profile.h"
#include "common/settings/secret-rules.h"

#include <math.h>
#include <pwd.h>

enum {
	DAY = 86400,
	YEAR = 365 * DAY,
	MIB = 1024 * 1024
};

const struct box_setting box_settings[] = {
	{ "enabled", BOX_SETTING_BOOL, "true", 0, 0 },
	{ "backend", BOX_SETTING_NAME, "local", 0, 0 },
	{ "session_ttl_sec", BOX_SETTING_INT, "300", 1, YEAR },
	{ "default_memory_mb", BOX_SETTING_INT, "1536", BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB },
	{ "default_network", BOX_SETTING_NETWORK, "public", 0, 0 },
	{ "allow_hosts", BOX_SETTING_HOSTS, NULL, 0, 0 },
	{ "secrets", BOX_SETTING_SECRET_RULES, NULL, 0, 0 },
	{ "publish", BOX_SETTING_PORTS, NULL, 0, 0 },
	{ "edit_skills", BOX_SETTING_BOOL, "false", 0, 0 },
	{ "toolchains", BOX_SETTING_BOOL, "true", 0, 0 },
	{ "writable_root", BOX_SETTING_BOOL, "false", 0, 0 },
	{ "checkpoint", BOX_SETTING_BOOL, "false", 0, 0 },
	{ "protect", BOX_SETTING_WORKSPACE_PATHS, NULL, 0, 0 },
	{ "unprotect", BOX_SETTING_WORKSPACE_PATHS, NULL, 0, 0 },
	{ "local.profile", BOX_SETTING_PROFILE, "default", 0, 0 },
	{ "local.image", BOX_SETTING_TEXT, "", 0, 0 },
	{ "local.host_root", BOX_SETTING_PATH, NULL, 0, 0 },
	{ "local.default_workspace", BOX_SETTING_DATA_PATH, "default", 0, 0 },
	{ "local.skills_root", BOX_SETTING_DATA_PATH, "skills", 0, 0 },
	{ "local.allowed_mount_roots", BOX_SETTING_PATHS, NULL, 0, 0 },
	{ "local.workspace_quota_mb", BOX_SETTING_INT, NULL, 0, G_MAXINT },
	{ "limits.max_sessions", BOX_SETTING_INT, "64", 0, 5000 },
	{ "limits.max_managed_processes", BOX_SETTING_INT, "64", 0, 1024 },
	{ "limits.max_completed_processes", BOX_SETTING_INT, "256", 0, 10000 },
	{ "limits.completed_process_retention_sec", BOX_SETTING_INT, "300", 0, DAY },
	{ "limits.max_admission_records", BOX_SETTING_INT, "100000", 1, 250000 },
	{ "limits.max_rpc_file_bytes", BOX_SETTING_INT, "20971520", 1, 100 * MIB },
	{ "limits.disk_reserve_mb", BOX_SETTING_INT, "1024", 0, G_MAXINT },
	{ "limits.max_workspace_entries", BOX_SETTING_INT, "100000", 1, 1000000 },
	{ "limits.max_output_chars", BOX_SETTING_INT, "4000", 100, 200000 }, /* what a capture's ends can hold */
	{ "checkpoints.max_count", BOX_SETTING_INT, "200", 1, 100000 },
	{ "checkpoints.max_mb", BOX_SETTING_INT, "2048", 1, G_MAXINT },
	{ "images.mirrors", BOX_SETTING_TEXTS, NULL, 0, 0 },
	{ "log.enabled", BOX_SETTING_BOOL, "true", 0, 0 },
	{ "runtime.endpoint", BOX_SETTING_TEXT, "", 0, 0 },
	{ "docker.cpu_limit_enabled", BOX_SETTING_BOOL, "true", 0, 0 },
	{ "e2b.api_key", BOX_SETTING_SECRET, "", 0, 0 },
	{ "e2b.api_url", BOX_SETTING_TEXT, "", 0, 0 },
	{ "e2b.template", BOX_SETTING_TEXT, "", 0, 0 },
	{ "kubernetes.context", BOX_SETTING_TEXT, "", 0, 0 },
	{ "kubernetes.namespace", BOX_SETTING_TEXT, "", 0, 0 },
	{ "kubernetes.runtime_class", BOX_SETTING_TEXT, "", 0, 0 },
	{ "kubernetes.service_account", BOX_SETTING_TEXT, "", 0, 0 },
	{ "kubernetes.pod_template", BOX_SETTING_PATH, NULL, 0, 0 },
	{ "admission.required", BOX_SETTING_BOOL, "false", 0, 0 },
	{ "admission.logical_session_id", BOX_SETTING_TEXT, "global", 0, 0 },
	{ "admission.required_backend", BOX_SETTING_NAME, "nsjail", 0, 0 },
	{ "admission.max_sessions", BOX_SETTING_INT, "1", 0, 5000 },
	{ "admission.max_managed_processes", BOX_SETTING_INT, "0", 0, 1024 },
	{ "admission.max_grant_ttl_sec", BOX_SETTING_INT, "300", 1, YEAR },
	{ "admission.max_timeout_sec", BOX_SETTING_INT, "120", 1, YEAR },
	{ "admission.readiness_cache_sec", BOX_SETTING_INT, "15", 0, YEAR },
	{ "admission.cpus", BOX_SETTING_REAL, "1", BOX_MIN_CPUS, BOX_MAX_CPUS },
	{ "admission.memory_mb", BOX_SETTING_INT, "512", BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB },
	{ "admission.pids_limit", BOX_SETTING_INT, "128", 1, BOX_MAX_PIDS },
	{ "admission.read_only_rootfs", BOX_SETTING_BOOL, "true", 0, 0 },
	{ "admission.workspace_quota_mb", BOX_SETTING_INT, "0", 0, G_MAXINT },
};
const size_t box_setting_count = G_N_ELEMENTS(box_settings);

const struct box_setting *box_setting_find(const char *key)
{
	for (size_t i = 0; i < box_setting_count; i++)
		if (g_str_equal(box_settings[i].key, key))
			return &box_settings[i];
	return NULL;
}

bool box_setting_is_section(const char *key)
{
	for (size_t i = 0; i < box_setting_count; i++)
		if (g_str_has_prefix(box_settings[i].key, key) && box_settings[i].key[strlen(key)] == '.')
			return true;
	return false;
}

bool box_text_to_bool(const char *text, bool *value)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		if (g_ascii_strcasecmp(text, words[i]) == 0) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

bool box_text_to_network(const char *text, enum box_network *mode)
{
	bool on;

	if (box_text_to_bool(text, &on))
		*mode = on ? BOX_NETWORK_ON : BOX_NETWORK_OFF;
	else if (g_ascii_strcasecmp(text, "public") == 0)
		*mode = BOX_NETWORK_PUBLIC;
	else
		return false;
	return true;
}

const char *box_network_name(enum box_network mode)
{
	static const char *const names[] = {
		[BOX_NETWORK_OFF] = "off",
		[BOX_NETWORK_LIST] = "listed",
		[BOX_NETWORK_PUBLIC] = "public",
		[BOX_NETWORK_ON] = "on",
	};

	return names[mode];
}

bool box_text_to_number(const char *text, double *value)
{
	char *end;

	*value = g_ascii_strtod(text, &end);
	return end != text && !*end && isfinite(*value) && !strpbrk(text, "xX");
}

char *box_absolute_path(const char *path, const char *base)
{
	char *absolute = g_canonicalize_filename(path, base);

	/* GLib keeps a leading "//", to which Linux gives no meaning. */
	if (g_str_has_prefix(absolute, "//"))
		memmove(absolute, absolute + 1, strlen(absolute));
	return absolute;
}

static json_t *refuse(GError **error, const char *wanted, const char *text)
{
	box_fail(error, BOX_BAD_CONFIG, NULL, "must be %s, not \"%.200s\"", wanted, text);
	return NULL;
}

static json_t *check_number(const struct box_setting *setting, const char *text, GError **error)
{
	bool whole = setting->type == BOX_SETTING_INT;
	double number;

	if (box_text_to_number(text, &number) && number >= setting->min && number <= setting->max) {
		if (!whole)
			return json_real(number);
		if (number == (double)(json_int_t)number)
			return json_integer((json_int_t)number);
	}
	g_autofree char *wanted =
		g_strdup_printf("a %snumber from %.15g to %.15g", whole ? "whole " : "", setting->min, setting->max);

	return refuse(error, wanted, text);
}

static json_t *check_name(const struct box_setting *setting, const char *text, GError **error)
{
	g_autofree char *name = g_ascii_strdown(text, -1);

	if (setting->type == BOX_SETTING_PROFILE && !box_profile_find(name)) {
		g_autofree char *names = box_profile_names();
		g_autofree char *wanted = g_strconcat("one of ", names, NULL);

		return refuse(error, wanted, text);
	}
	return json_string(name);
}

static char *expand_home(const char *path)
{
	if (path[0] != '~')
		return g_strdup(path);
	const char *rest = strchrnul(path, '/');
	g_autofree char *user = g_strndup(path + 1, rest - path - 1);
	const struct passwd *account = *user ? getpwnam(user) : NULL;

	if (*user && !account)
		return g_strdup(path);
	return g_strconcat(account ? account->pw_dir : g_get_home_dir(), rest, NULL);
}

/* Unchecked, because the home or the base may not be UTF-8. The mount rules refuse that where it matters. */
static json_t *check_path(const struct box_setting *setting, const char *text, const char *base)
{
	if (setting->type == BOX_SETTING_WORKSPACE_PATHS || setting->type == BOX_SETTING_TEXTS)
		return json_string(text);
	g_autofree char *path = expand_home(text);
	g_autofree char *absolute = setting->type == BOX_SETTING_DATA_PATH ? NULL : box_absolute_path(path, base);

	return json_string_nocheck(absolute ? absolute : path);
}

/* Unlike other settings, an empty list is not the default: that would lift a restriction. */
static json_t *check_paths(const struct box_setting *setting, const json_t *given, const char *base, GError **error)
{
	g_auto(GStrv) texts =
		json_is_string(given) ? g_strsplit(json_string_value(given), ",", -1) : box_json_to_strv(given);

	if (json_is_array(given) ? g_strv_length(texts) != json_array_size(given)
				 : !json_is_string(given) && !json_is_null(given)) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a list%s",
			 setting->type == BOX_SETTING_TEXTS ? "" : " of paths");
		return NULL;
	}
	json_t *paths = json_array();

	for (char **text = texts; *text; text++)
		if (*g_strstrip(*text))
			json_array_append_new(paths, check_path(setting, *text, base));
	return paths;
}

/* No value could mean no host or no list, and the second would lift a restriction. */
static json_t *check_hosts(const json_t *given, GError **error)
{
	if (json_is_null(given) || (json_is_string(given) && json_string_length(given) == 0)) {
		box_fail(error, BOX_BAD_CONFIG,
			 "remove it to have no list, or write [] in the file to refuse every host",
			 "must be a list of hosts, but has no value");
		return NULL;
	}
	g_auto(GStrv) texts =
		json_is_string(given) ? g_strsplit(json_string_value(given), ",", -1) : box_json_to_strv(given);

	if (!json_is_string(given) && (!json_is_array(given) || g_strv_length(texts) != json_array_size(given))) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a list of hosts");
		return NULL;
	}
	for (char **text = texts; *text; text++)
		g_strstrip(*text);
	g_auto(GStrv) rules = box_host_rules_normalise(texts, error);

	if (rules)
		return box_json_from_strv(rules);
	g_prefix_error(error, "must be a list of hosts, but ");
	box_refine(error, BOX_BAD_CONFIG, "write each as NAME, *.NAME or an IP address, with any :PORT");
	return NULL;
}

static json_t *check_secrets(const json_t *given, GError **error)
{
	static const struct box_setting list = { .type = BOX_SETTING_TEXTS };
	json_auto_t *checked = check_paths(&list, given, NULL, NULL);
	g_auto(GStrv) texts = box_json_to_strv(checked), rules = box_secret_rules_normalise(texts, error);

	if (checked && rules)
		return box_json_from_strv(rules);
	if (checked)
		g_prefix_error(error, "must be a list of secrets, but ");
	else
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a list of NAME@HOST[:PORT]");
	box_refine(error, BOX_BAD_CONFIG, "write each as API_KEY@api.example.com, and export the value as $API_KEY");
	return NULL;
}

static json_t *check_ports(const json_t *given, GError **error)
{
	static const struct box_setting as_written = { .type = BOX_SETTING_TEXTS };
	json_auto_t *list = check_paths(&as_written, given, NULL, NULL);
	g_auto(GStrv) texts = box_json_to_strv(list);

	if (!list) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a list of [[ADDRESS:]HOSTPORT:]PORT");
		return NULL;
	}
	if (box_ports_check(texts, error))
		return json_incref(list);
	g_prefix_error(error, "must be a list of ports, but ");
	box_refine(error, BOX_BAD_CONFIG, "write each as [[ADDRESS:]HOSTPORT:]PORT");
	return NULL;
}

static json_t *check_scalar(const struct box_setting *setting, const char *text, const char *base, GError **error)
{
	enum box_network mode;
	bool truth;

	/* LangBot reads an empty switch as false, so its default would be a dangerous guess. */
	if (!*text && setting->type != BOX_SETTING_BOOL)
		return json_null();
	switch (setting->type) {
	case BOX_SETTING_BOOL:
		return box_text_to_bool(text, &truth) ? json_boolean(truth) : refuse(error, "true or false", text);
	case BOX_SETTING_NETWORK:
		return box_text_to_network(text, &mode) ? json_string(box_network_name(mode))
							: refuse(error, "public, on or off", text);
	case BOX_SETTING_INT:
	case BOX_SETTING_REAL:
		return check_number(setting, text, error);
	case BOX_SETTING_NAME:
	case BOX_SETTING_PROFILE:
		return check_name(setting, text, error);
	case BOX_SETTING_PATH:
	case BOX_SETTING_DATA_PATH:
		return check_path(setting, text, base);
	default:
		return json_string(text);
	}
}

json_t *box_setting_check(const struct box_setting *setting, const json_t *given, const char *base, GError **error)
{
	if (json_is_string(given) && !g_utf8_validate_len(json_string_value(given), json_string_length(given), NULL)) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be UTF-8 text");
		return NULL;
	}
	if (setting->type == BOX_SETTING_SECRET_RULES)
		return check_secrets(given, error);
	if (setting->type == BOX_SETTING_PORTS)
		return check_ports(given, error);
	if (setting->type == BOX_SETTING_HOSTS)
		return check_hosts(given, error);
	if (setting->type == BOX_SETTING_PATHS || setting->type == BOX_SETTING_WORKSPACE_PATHS ||
	    setting->type == BOX_SETTING_TEXTS)
		return check_paths(setting, given, base, error);
	if (json_is_null(given))
		return check_scalar(setting, "", base, error);
	if (json_is_array(given) || json_is_object(given)) {
		box_fail(error, BOX_BAD_CONFIG, NULL, "must be a single value, not a %s",
			 json_is_array(given) ? "list" : "mapping");
		return NULL;
	}
	g_autofree char *text = json_is_string(given) ? g_strdup(json_string_value(given)) : box_json_dump(given);

	return check_scalar(setting, g_strstrip(text), base, error);
}
