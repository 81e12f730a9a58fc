/* box config: each effective setting and where it came from. */
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/options/flags.h"
#include "common/settings/config.h"

static char *show(const json_t *value)
{
	return json_string_length(value) > 0 ? g_strdup(json_string_value(value)) : box_json_dump(value);
}

static void print_settings(json_t *settings)
{
	g_autoptr(GPtrArray) rows = box_table_new();
	const char *key;
	json_t *setting;

	BOX_TABLE_ADD(rows, "KEY", "VALUE", "SOURCE");
	json_object_foreach (settings, key, setting) {
		g_autofree char *value = show(json_object_get(setting, "value"));

		BOX_TABLE_ADD(rows, key, value, box_json_string(setting, "source"));
	}
	box_print_table(rows);
}

static int run_config(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	json_auto_t *result = json_pack("{sb}", "ok", true);

	json_object_update_new(result, box_config_describe());
	if (flags->json)
		box_json_print(result);
	else
		print_settings(json_object_get(result, "settings"));
	return 0;
}

const struct box_command config_command = {
	.name = "config",
	.arguments = "",
	.summary = "Show each setting and where it came from",
	.options = { box_profile_options },
	.run = run_config,
};
