#include "common/settings/config.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/typo.h"
#include "common/base/yaml.h"
#include "common/settings/config-typos.h"
#include "common/settings/own-profile.h"
#include "common/settings/profile-flags.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct value {
	json_t *given; /* checked; NULL for the default */
	char *source;
	/* Worked out on first use: most commands need few settings. */
	json_t *effective;
	char **list;
};

static struct value *values; /* one for each of box_settings */
static struct value *marked;
static char *loaded_file;
static GRecMutex first_use;

static struct value *value_of(const struct box_setting *setting)
{
	if (!values)
		values = g_new0(struct value, box_setting_count);
	return &values[setting - box_settings];
}

static const struct box_setting *setting_named(const char *key)
{
	const struct box_setting *setting = box_setting_find(key);

	if (!setting)
		g_error("there is no setting box.%s", key);
	return setting;
}

/* Takes over `given`. */
static void store(const struct box_setting *setting, json_t *given, const char *source)
{
	struct value *value = value_of(setting);

	json_decref(value->given);
	json_decref(value->effective);
	g_free(value->source);
	g_strfreev(value->list);
	*value = (struct value){ .given = given, .source = given ? g_strdup(source) : NULL };
	for (size_t i = 0; setting->type == BOX_SETTING_PATH && i < box_setting_count; i++)
		if (box_settings[i].type == BOX_SETTING_DATA_PATH)
			g_clear_pointer(&values[i].effective, json_decref);
}

bool box_config_assign(const char *key, const json_t *value, const char *source, const char *base, GError **error)
{
	const struct box_setting *setting = setting_named(key);
	json_t *checked = box_setting_check(setting, value, base, error);

	if (!checked) {
		g_prefix_error(error, "%s: box.%s ", source, key);
		return false;
	}
	store(setting, json_is_null(checked) ? NULL : checked, source);
	return true;
}

void box_config_mark(void)
{
	if (!marked)
		marked = g_new0(struct value, box_setting_count);
	for (size_t i = 0; i < box_setting_count; i++) {
		const struct value *value = value_of(&box_settings[i]);

		json_decref(marked[i].given);
		g_free(marked[i].source);
		marked[i] = (struct value){ .given = json_incref(value->given), .source = g_strdup(value->source) };
	}
}

void box_config_revert(void)
{
	for (size_t i = 0; i < box_setting_count; i++)
		store(&box_settings[i], json_incref(marked[i].given), marked[i].source);
}

static bool assign_text(const char *key, const char *text, const char *source, GError **error)
{
	json_auto_t *value = json_string_nocheck(text);

	return box_config_assign(key, value, source, NULL, error);
}

bool box_config_set(const char *key, const char *text, const char *flag, GError **error)
{
	/* An empty value would undo what the file says, which an unset shell variable must not do. */
	if (!*text)
		return box_fail(error, BOX_USAGE, NULL, "%s needs a value", flag);
	return assign_text(key, text, flag, error) || box_refine(error, BOX_USAGE, NULL);
}

/* The XDG specification has a relative value ignored. */
static char *xdg_path(const char *variable, const char *beneath_home, const char *name)
{
	const char *directory = g_getenv(variable);

	if (directory && directory[0] == '/')
		return g_build_filename(directory, name, NULL);
	return g_build_filename(g_get_home_dir(), beneath_home, name, NULL);
}

struct file_reading {
	const char *path;
	char *base;       /* of relative paths */
	GHashTable *seen; /* from key to its node */
	/* box.local.profile waits for the end of the file, which may define it further down. */
	const struct box_yaml *profile_key, *profile;
};

static bool read_block(struct file_reading *file, const char *prefix, const struct box_yaml *block, GError **error);

static char *place_of(const struct file_reading *file, const struct box_yaml *key)
{
	return g_strdup_printf("%s:%zu", file->path, key->line);
}

/* For profiles.NAME and profiles.NAME.FLAG, the part from NAME on; else NULL. */
static const char *own_profile_key(const char *key)
{
	return key && g_str_has_prefix(key, "profiles.") ? key + strlen("profiles.") : NULL;
}

static bool holds_keys(const char *key)
{
	const char *own = own_profile_key(key);

	return own ? !strchr(own, '.') : !key || g_str_equal(key, "profiles") || box_setting_is_section(key);
}

static bool read_value(const struct file_reading *file, const char *name, const struct box_yaml *key,
		       const struct box_yaml *value, GError **error)
{
	g_autofree char *source = place_of(file, key);
	json_auto_t *json = box_yaml_to_json(value);
	const char *own = own_profile_key(name);

	if (!own)
		return box_config_assign(name, json, source, file->base, error);
	g_auto(GStrv) parts = g_strsplit(own, ".", 2);

	return box_own_profile_set(parts[0], parts[1], json, source, file->base, error);
}

/* `name` is the whole dotted key, with "box" in front. */
static bool read_entry(struct file_reading *file, const char *name, const struct box_yaml *key,
		       const struct box_yaml *value, GError **error)
{
	g_autofree char *source = place_of(file, key);
	const struct box_yaml *earlier = g_hash_table_lookup(file->seen, name);
	const char *inner = g_str_has_prefix(name, "box.") ? name + strlen("box.") : NULL;
	const char *own = own_profile_key(inner);
	bool is_section = holds_keys(inner);

	if (!is_section && !own && !box_setting_find(inner))
		return box_config_check_unknown_key(source, inner, error);
	if (earlier)
		return box_fail(error, BOX_BAD_CONFIG, "keep one of the two", "%s: %s is already set on line %zu",
				source, name, earlier->line);
	g_hash_table_insert(file->seen, g_strdup(name), (void *)key);
	if (g_str_equal(name, "box.local.profile")) {
		file->profile_key = key;
		file->profile = value;
		return true;
	}
	if (!is_section)
		return read_value(file, inner, key, value, error);
	if (own && !box_own_profile_declare(own, source, error))
		return false;
	if (value->kind == BOX_YAML_MAPPING)
		return read_block(file, name, value, error);
	return value->kind == BOX_YAML_NULL ||
	       box_fail(error, BOX_BAD_CONFIG, "write its settings beneath it, indented, as `key: value`",
			"%s: %s must be a mapping", source, name);
}

static char *key_name(const struct box_yaml *key)
{
	return g_ascii_strdown(key->text ? key->text : "?", -1);
}

static bool read_block(struct file_reading *file, const char *prefix, const struct box_yaml *block, GError **error)
{
	for (guint i = 0; i < block->children->len; i += 2) {
		g_autofree char *last = key_name(block->children->pdata[i]);
		g_autofree char *name = g_strconcat(prefix, ".", last, NULL);

		if (!read_entry(file, name, block->children->pdata[i], block->children->pdata[i + 1], error))
			return false;
	}
	return true;
}

/* Later versions of LangBot keep the skill store's path outside box:, and prefer it. */
static bool read_skills_root(const struct file_reading *file, const struct box_yaml *root, GError **error)
{
	const struct box_yaml *node = box_yaml_get(box_yaml_get(root, "skills"), "root");

	if (!node || node->kind != BOX_YAML_SCALAR || !*node->text)
		return true;
	g_autofree char *source = g_strdup_printf("%s:%zu", file->path, node->line);
	g_autofree char *path = node->text[0] == '~' ? g_strdup(node->text) : box_absolute_path(node->text, file->base);

	return assign_text("local.skills_root", path, source, error);
}

/* The rest of the file is LangBot's, but a setting of box's there has lost its indentation. */
static bool check_stray_key(const struct file_reading *file, const char *name, const struct box_yaml *key,
			    GError **error)
{
	g_autofree char *meant = box_config_key_meant(name);

	if (box_is_typo("box", name))
		return box_fail(error, BOX_BAD_CONFIG,
				"the settings go beneath box:", "%s:%zu: unknown key %s; did you mean box?", file->path,
				key->line, name);
	if (meant || g_str_equal(name, "sandbox"))
		box_warn("%s:%zu: %s is ignored, because it is not beneath box:", file->path, key->line, name);
	return true;
}

static bool read_top_level(struct file_reading *file, const struct box_yaml *root, GError **error)
{
	for (guint i = 0; i < root->children->len; i += 2) {
		const struct box_yaml *key = root->children->pdata[i];
		g_autofree char *name = key_name(key);
		gunichar first = g_utf8_get_char(name);

		/* As pasted from a web page. To YAML it is a letter, so the line is no longer beneath box:. */
		if (first > 0x7f && g_unichar_isspace(first))
			return box_fail(error, BOX_BAD_CONFIG, "indent with ordinary spaces",
					"%s:%zu: the line is indented with the character U+%04X", file->path, key->line,
					first);
		if (g_str_equal(name, "box") || g_str_has_prefix(name, "box.")) {
			if (!read_entry(file, name, key, root->children->pdata[i + 1], error))
				return false;
		} else if (!check_stray_key(file, name, key, error)) {
			return false;
		}
	}
	return (!file->profile || read_value(file, "local.profile", file->profile_key, file->profile, error)) &&
	       read_skills_root(file, root, error);
}

/* LangBot runs in DIR and keeps its config in DIR/data/config.yaml. */
static char *base_of_paths(const char *path)
{
	return box_absolute_path(g_str_has_suffix(path, "/data/config.yaml") ? "../.." : "..", path);
}

static bool read_file(const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, BOX_YAML_MAX_BYTES);

	if (!text)
		return box_fail(error, BOX_BAD_CONFIG, NULL, "cannot read the config file %s: %s", path,
				errno == EFBIG ? "it is larger than 1 MiB" : g_strerror(errno));
	loaded_file = box_absolute_path(path, NULL);
	g_autoptr(BoxYaml) root = box_yaml_parse(loaded_file, text->str, text->len, error);

	if (!root || root->kind == BOX_YAML_NULL)
		return root != NULL;
	if (root->kind != BOX_YAML_MAPPING)
		return box_fail(error, BOX_BAD_CONFIG, "see box-config(5)",
				"%s:%zu: the file must be a mapping, with the settings beneath box:", loaded_file,
				root->line);
	g_autofree char *base = base_of_paths(loaded_file);
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	return read_top_level(&(struct file_reading){ .path = loaded_file, .base = base, .seen = seen }, root, error);
}

/* A file that is there and cannot be read, as behind a broken link, is an error: it may hold restrictions. */
static bool is_there(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

static const char system_file[] = "/etc/box/config.yaml";

static bool read_usual_file(GError **error)
{
	const char *named = g_getenv("BOX_CONFIG");

	if (named && *named)
		return read_file(named, error);
	g_autofree char *user_file = xdg_path("XDG_CONFIG_HOME", ".config", "box/config.yaml");

	if (user_file[0] == '/' && !box_config_check_file_name(user_file, error))
		return false;
	if (user_file[0] == '/' && is_there(user_file))
		return read_file(user_file, error);
	return box_config_check_file_name(system_file, error) &&
	       (!is_there(system_file) || read_file(system_file, error));
}

char **box_config_directories(void)
{
	char *directories[] = { xdg_path("XDG_CONFIG_HOME", ".config", "box"),
				g_build_filename(g_get_home_dir(), ".config", "box", NULL), NULL };

	return g_memdup2(directories, sizeof(directories));
}

char **box_config_files(void)
{
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();
	g_autofree char *user_file = xdg_path("XDG_CONFIG_HOME", ".config", "box/config.yaml");
	const char *named = g_getenv("BOX_CONFIG");
	g_autofree char *named_file = named && *named ? box_absolute_path(named, NULL) : NULL;

	g_strv_builder_add_many(files, user_file, system_file, NULL);
	if (named_file)
		g_strv_builder_add(files, named_file);
	if (loaded_file)
		g_strv_builder_add(files, loaded_file);
	return g_strv_builder_end(files);
}

static bool read_variable(const char *assignment, GError **error)
{
	const char *equals = strchr(assignment, '=');

	if (!equals)
		return true;
	g_autofree char *source = g_strdup_printf("$%.*s", (int)(equals - assignment), assignment);
	g_autoptr(GString) key = g_string_ascii_down(g_string_new(source + strlen("$BOX__")));

	g_string_replace(key, "__", ".", 0);
	if (box_setting_find(key->str))
		return assign_text(key->str, equals + 1, source, error);
	return box_config_check_unknown_key(source, key->str, error);
}

bool box_config_load(const char *path, GError **error)
{
	g_clear_pointer(&loaded_file, g_free);
	box_own_profiles_forget();
	for (size_t i = 0; values && i < box_setting_count; i++)
		store(&box_settings[i], NULL, NULL);
	if (!(path ? read_file(path, error) : read_usual_file(error)))
		return false;
	for (char **variable = environ; variable && *variable; variable++)
		if (g_str_has_prefix(*variable, "BOX__") && !read_variable(*variable, error))
			return false;
	return true;
}

static json_t *path_value(const char *path, const char *base)
{
	g_autofree char *absolute = box_absolute_path(path, base);

	return json_string_nocheck(absolute);
}

static json_t *work_out(const struct box_setting *setting, json_t *given)
{
	if (setting->type == BOX_SETTING_DATA_PATH)
		return path_value(given ? json_string_value(given) : setting->fallback,
				  box_config_string("local.host_root"));
	if (given)
		return json_incref(given);
	if (g_str_equal(setting->key, "local.host_root")) {
		g_autofree char *host_root = xdg_path("XDG_DATA_HOME", ".local/share", "box");

		return path_value(host_root, NULL);
	}
	if (!setting->fallback)
		return json_null();
	json_auto_t *fallback = json_string(setting->fallback);

	return *setting->fallback ? box_setting_check(setting, fallback, NULL, NULL) : json_incref(fallback);
}

static const struct value *resolved_value(const char *key)
{
	const struct box_setting *setting = setting_named(key);

	g_rec_mutex_lock(&first_use);
	struct value *value = value_of(setting);

	if (!value->effective)
		value->effective = work_out(setting, value->given);
	if (!value->list)
		value->list = box_json_to_strv(value->effective);
	g_rec_mutex_unlock(&first_use);
	return value;
}

const char *box_config_string(const char *key)
{
	const char *text = json_string_value(resolved_value(key)->effective);

	return text ? text : "";
}

char *const *box_config_list(const char *key)
{
	return resolved_value(key)->list;
}

gint64 box_config_int(const char *key)
{
	return json_integer_value(resolved_value(key)->effective);
}

double box_config_real(const char *key)
{
	return json_number_value(resolved_value(key)->effective);
}

bool box_config_bool(const char *key)
{
	return json_is_true(resolved_value(key)->effective);
}

const struct box_profile *box_profile_current(void)
{
	return box_profile_find(box_config_string("local.profile"));
}

bool box_config_is_set(const char *key)
{
	return resolved_value(key)->given != NULL;
}

bool box_config_require_enabled(const char *what, GError **error)
{
	return box_config_bool("enabled") ||
	       box_fail(error, BOX_DISABLED, "set box.enabled to true there",
			"%s is turned off: box.enabled is false (%s)", what, resolved_value("enabled")->source);
}

/* A URL can carry a password too. */
static json_t *shown_text(const struct box_setting *setting, const char *text)
{
	const char *scheme_end = strstr(text, "://"), *at = scheme_end ? strrchr(scheme_end, '@') : NULL;

	if (setting->type == BOX_SETTING_SECRET && *text)
		return json_string("********");
	if (setting->type == BOX_SETTING_TEXT && at)
		return json_sprintf("%.*s://********%s", (int)(scheme_end - text), text, at);
	return box_json_text(text);
}

static json_t *shown_value(const struct box_setting *setting, const struct value *value)
{
	if (json_is_array(value->effective))
		return box_json_from_strv(value->list);
	if (json_is_string(value->effective))
		return shown_text(setting, json_string_value(value->effective));
	return json_incref(value->effective);
}

json_t *box_config_describe(void)
{
	json_t *settings = json_object();

	for (size_t i = 0; i < box_setting_count; i++) {
		const struct value *value = resolved_value(box_settings[i].key);
		g_autofree char *name = g_strconcat("box.", box_settings[i].key, NULL);

		json_object_set_new(settings, name,
				    json_pack("{so so}", "value", shown_value(&box_settings[i], value), "source",
					      box_json_text(value->source ? value->source : "default")));
	}
	box_own_profiles_describe(settings);
	return json_pack("{so so}", "file", box_json_text(loaded_file), "settings", settings);
}
