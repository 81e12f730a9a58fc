#include "common/settings/config-typos.h"

#include "common/base/file.h"
#include "common/base/typo.h"
#include "common/settings/setting.h"

#include <fcntl.h>

/* Backups, such as config.yaml.bak and config.yaml~, are not meant to be read. */
static bool seems_a_config(const char *name)
{
	static const char *const stems[] = { "config", "box", "settings", "configuration" };
	static const char *const endings[] = { "yaml", "yml",  "yaml.txt", "yml.txt", "yaml.yaml", "yam",
					       "ymal", "json", "toml",     "conf",    "txt",       NULL };
	g_autofree char *lower = g_strstrip(g_ascii_strdown(name, -1));
	g_auto(GStrv) parts = g_strsplit(lower + (*lower == '.'), ".", 2);

	for (size_t i = 0; parts[0] && i < G_N_ELEMENTS(stems); i++)
		if (parts[1] ? box_is_typo(stems[i], parts[0]) && g_strv_contains(endings, parts[1])
			     : g_str_equal(parts[0], "config"))
			return true;
	return false;
}

bool box_config_check_file_name(const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path), *right = g_path_get_basename(path);
	BOX_AUTO_FD int directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];

		if (g_str_equal(name, right) || !seems_a_config(name))
			continue;
		if (g_ptr_array_find_with_equal_func(names, right, g_str_equal, NULL))
			box_warn("%s/%s is ignored: the config file is %s", parent, name, right);
		else
			return box_fail(error, BOX_BAD_CONFIG, "rename it, move it away, or give it with --config",
					"%s/%s would not be read: the config file must be named %s", parent, name,
					right);
	}
	return true;
}

static bool is_without_unit(const char *name, const char *typed)
{
	g_autofree char *seconds = g_strconcat(typed, "_sec", NULL), *mebibytes = g_strconcat(typed, "_mb", NULL);

	return box_is_same_word(name, seconds) || box_is_same_word(name, mebibytes);
}

/* A variable with one underscore in place of two has lost its dot. */
static bool is_misspelling(const char *name, const char *typed)
{
	g_auto(GStrv) right = g_strsplit(name, ".", -1);
	g_auto(GStrv) given = g_strsplit(typed, ".", -1);
	g_autofree char *undotted = g_strdelimit(g_strdup(name), ".", '_');
	size_t i = 0;

	while (right[i] && given[i] && (box_is_typo(right[i], given[i]) || is_without_unit(right[i], given[i])))
		i++;
	return (!right[i] && !given[i]) || box_is_same_word(undotted, typed);
}

static const char *last_part(const char *key)
{
	const char *dot = strrchr(key, '.');

	return dot ? dot + 1 : key;
}

/* One level of indentation too few or too many. Any section may gain an "enabled", and admission's keys are general. */
static bool is_misplaced(const char *name, const char *typed)
{
	return !strchr(name, '.') != !strchr(typed, '.') && g_str_equal(last_part(name), last_part(typed)) &&
	       !g_str_equal(last_part(name), "enabled") && !g_str_has_prefix(name, "admission.");
}

char *box_config_key_meant(const char *key)
{
	for (size_t i = 0; i < box_setting_count; i++) {
		const char *name = box_settings[i].key;
		g_autofree char *section = g_strndup(name, strcspn(name, "."));

		if (is_misspelling(name, key) || is_misplaced(name, key))
			return g_strdup(name);
		if (is_misspelling(section, key))
			return g_steal_pointer(&section);
	}
	return NULL;
}

bool box_config_check_unknown_key(const char *source, const char *key, GError **error)
{
	g_autofree char *meant = box_config_key_meant(key);

	if (meant && !g_str_equal(meant, key))
		return box_fail(error, BOX_BAD_CONFIG, "correct the key or its indentation; box-config(5) lists them",
				"%s: unknown key box.%s; did you mean box.%s?", source, key, meant);
	box_warn("%s: unknown key box.%s is ignored", source, key);
	return true;
}
