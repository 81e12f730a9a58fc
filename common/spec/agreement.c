/* Whether a running session is what a later command asks for. */
#include "common/spec/spec.h"

#include "common/base/json.h"
#include "common/spec/abilities.h"

static const char conflict_hint[] =
	"leave that option out, use another session, or end this one with `box session stop`";

/* As text, so that a number is compared as it was rounded on its way to the keeper. */
static char *show_field(const json_t *spec, const char *field)
{
	const json_t *value = json_object_get(spec, field);
	bool is_public = g_strcmp0(box_json_string(spec, "network_mode"), "public") == 0;

	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (json_is_boolean(value) && g_str_equal(field, "network"))
		return g_strdup(is_public ? "public" : json_is_true(value) ? "on" : "off");
	if (is_public && g_str_equal(field, "allow_hosts")) {
		g_autofree char *hosts = box_json_dump(value);

		return g_strconcat(hosts, " besides the public network", NULL);
	}
	return value && !json_is_null(value) ? box_json_dump(value) : g_strdup("none");
}

static bool field_agrees(const char *field, const char *running, const char *wanted)
{
	/* Any session can save before one caller's action. */
	if (g_str_equal(field, "checkpoint"))
		return true;
	return g_str_equal(field, "backend") ? box_backend_stands_for(wanted, running) : g_str_equal(running, wanted);
}

static bool check_fields(const struct box_spec *running, const struct box_spec *wanted, GError **error)
{
	json_auto_t *running_json = box_spec_to_json(running, BOX_SPEC_NAMED);
	json_auto_t *wanted_json = box_spec_to_json(wanted, BOX_SPEC_NAMED);
	json_t *name;
	size_t i;

	json_array_foreach (wanted->given, i, name) {
		const char *field = json_string_value(name);
		g_autofree char *is = show_field(running_json, field), *asked = show_field(wanted_json, field);

		if (!field_agrees(field, is, asked))
			return box_fail(error, BOX_SESSION_CONFLICT, conflict_hint,
					"the session \"%s\" is running with %s %s, not %s",
					running->session ? running->session : "", field, is, asked);
	}
	return true;
}

bool box_spec_check_agreement(const struct box_spec *running, const struct box_spec *wanted, GError **error)
{
	if (json_array_size(wanted->given) > 0 && !check_fields(running, wanted, error))
		return false;
	for (guint i = 0; i < wanted->mounts->len; i++) {
		const struct box_mount *asked = wanted->mounts->pdata[i];
		const struct box_mount *is = box_spec_find_mount(running, asked->target);

		if (is && !box_mount_equal(is, asked) && !box_spec_skill_path(running, is->target))
			return box_fail(error, BOX_SESSION_CONFLICT, conflict_hint,
					"among the mounts of the session \"%s\", %s is %s (%s), not %s (%s)",
					running->session ? running->session : "", is->target, is->source,
					is->writable ? "rw" : "ro", asked->source, asked->writable ? "rw" : "ro");
	}
	return true;
}
