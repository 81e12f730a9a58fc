#include "box-skill/langbot/request.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/store.h"

char *request_text(const json_t *object, const char *key, const char *fallback, GError **error)
{
	const json_t *value = json_object_get(object, key);

	if (!value && !fallback)
		box_fail(error, BOX_MISSING_ARGUMENT, NULL, "%s is required", key);
	else if (!value || json_is_null(value))
		return g_strdup(value ? "" : fallback);
	else if (box_json_is_text(value))
		return g_strstrip(g_strdup(json_string_value(value)));
	else
		box_fail(error, BOX_BAD_ARGUMENT, NULL, "%s must be text without NUL characters", key);
	return NULL;
}

struct box_skill *request_skill(const struct request *request, GError **error)
{
	g_autofree char *name = request_text(request->data, "name", NULL, error);

	return name ? box_store_find(request->tenant, name, NULL, error) : NULL;
}

/* As Python's isoformat writes it. */
static json_t *describe_time(gint64 microseconds)
{
	g_autofree char *stamp = box_timestamp(microseconds);

	return json_sprintf("%.*s+00:00", (int)strcspn(stamp, microseconds % G_USEC_PER_SEC ? "Z" : "."), stamp);
}

json_t *request_describe(const struct box_skill *skill)
{
	return json_pack("{so so so so so ss sb so so}", "name", box_json_text(skill->name), "display_name",
			 box_json_text(skill->display_name), "description", box_json_text(skill->description),
			 "instructions", box_json_text(skill->instructions), "package_root", box_json_text(skill->path),
			 "entry_file", skill->entry_file, "python_project", skill->python_project, "created_at",
			 describe_time(skill->created_at), "updated_at", describe_time(skill->updated_at));
}
