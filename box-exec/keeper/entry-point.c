#include "box-exec/keeper/entry-point.h"

#include "box-exec/backends/backend.h"
#include "common/base/json.h"
#include "common/images/entry-point.h"

static json_t *find_settings(const struct sandbox *sandbox)
{
	json_auto_t *description = json_object();

	if (sandbox->abilities->uses_image)
		sandbox->backend->describe(sandbox, description);
	return json_incref(sandbox->image ? sandbox->image->settings
					  : json_object_get(description, BOX_IMAGE_SETTINGS));
}

bool entry_point_resolve(const struct sandbox *sandbox, struct box_launch *launch, GError **error)
{
	if (!launch->argv || !g_str_equal(launch->argv[0], BOX_ENTRY_POINT))
		return true;
	json_auto_t *settings = find_settings(sandbox), *words = json_array();
	const char *directory = box_json_string(settings, "WorkingDir");
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	json_array_extend(words, json_object_get(settings, "Entrypoint"));
	if (!launch->argv[1])
		json_array_extend(words, json_object_get(settings, "Cmd"));
	g_auto(GStrv) own = box_json_to_strv(words);

	if (!settings || (!*own && !launch->argv[1]))
		return box_fail(error, BOX_BAD_IMAGE, "give a command, or an --image that has one",
				"the sandbox has no image with an entry point");
	g_strv_builder_addv(builder, (const char **)own);
	g_strv_builder_addv(builder, (const char **)launch->argv + 1);
	g_strfreev(launch->argv);
	launch->argv = g_strv_builder_end(builder);
	if (!launch->workdir || !*launch->workdir) {
		g_free(launch->workdir);
		launch->workdir = g_canonicalize_filename(directory ?: "", "/");
	}
	return true;
}
