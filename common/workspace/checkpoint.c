#include "common/workspace/checkpoint.h"

#include "common/base/json.h"
#include "common/base/spawn.h"

enum {
	MAX_OUTPUT = 64 << 20
};

static void explain(GError **error)
{
	g_prefix_error(error, "nothing was done, because no checkpoint could be saved first: ");
}

static void set_key(char ***env, const char *key, const char *value)
{
	g_autofree char *upper = g_ascii_strup(key, -1);
	g_autoptr(GString) name = g_string_new("BOX.");

	g_string_replace(g_string_append(name, upper), ".", "__", 0);
	*env = g_environ_setenv(*env, name->str, value, TRUE);
}

/* A keeper has no config, and LangBot's server has its from a client. So the spec alone says where the store is. */
static char **make_environment(const struct box_spec *spec)
{
	char **env = box_environment_of(
		(const char *[]){ "BOX_RUNTIME_DIR", "XDG_RUNTIME_DIR", "ASAN_OPTIONS", "UBSAN_OPTIONS", NULL });
	g_autofree char *host_root = g_path_get_dirname(spec->private_path);
	const char *key;
	json_t *value;

	set_key(&env, "local.host_root", host_root);
	/* With no tenants to be found, none is chosen for a spec that has none. */
	set_key(&env, "local.default_workspace", "/dev/null");
	set_key(&env, "local.skills_root", "/dev/null");
	json_object_foreach (spec->settings, key, value) {
		g_autofree char *text = g_str_has_prefix(key, BOX_CHECKPOINT_SETTINGS) ? box_json_dump(value) : NULL;

		if (text)
			set_key(&env, key, text);
	}
	return env;
}

struct box_child *box_checkpoint_start(const struct box_spec *spec, box_child_finished *finished, void *user,
				       GError **error)
{
	char *words[] = { "save",       "--automatic", "--json",        "--config",
			  "/dev/null",  "-w",          spec->workspace, spec->tenant ? "--tenant" : NULL,
			  spec->tenant, NULL };
	g_auto(GStrv) env = make_environment(spec);
	struct box_child_request request = { "box-checkpoint", words, env, json_null(), .max_output = MAX_OUTPUT };
	struct box_child *child = box_child_start(&request, finished, user, error);

	if (!child)
		explain(error);
	return child;
}

char *box_checkpoint_id(const json_t *output, const GError *failure, GError **error)
{
	if (box_json_bool(output, "ok") && box_json_string(output, "id"))
		return g_strdup(box_json_string(output, "id"));
	if (failure)
		g_propagate_error(error, g_error_copy(failure));
	else
		box_error_from_json(output, error);
	explain(error);
	return NULL;
}

char *box_checkpoint_gaps(const json_t *output)
{
	const json_t *entry;
	const char *changing = json_string_value(json_array_get(json_object_get(output, "changing"), 0));
	size_t i;

	if (box_json_string(output, "warning"))
		return g_strdup(box_json_string(output, "warning"));
	json_array_foreach (json_object_get(output, "skipped"), i, entry)
		if (g_strcmp0(box_json_string(entry, "reason"), "special") != 0)
			return g_strdup_printf(
				"the checkpoint lacks %s (%s); `box checkpoint save` lists all that is left out",
				box_json_string(entry, "path"), box_json_string(entry, "reason"));
	return changing ? g_strdup_printf("the checkpoint has %s as it was read while it changed", changing) : NULL;
}

struct wait {
	char *id;
	GError *error;
};

static void on_saved(void *user, json_t *output, const GError *failure)
{
	struct wait *wait = user;
	g_autofree char *gaps = box_checkpoint_gaps(output);

	if (gaps)
		box_warn("%s", gaps);
	wait->id = box_checkpoint_id(output, failure, &wait->error);
}

char *box_checkpoint_save(const struct box_spec *spec, GError **error)
{
	struct wait wait = { 0 };

	box_checkpoint_start(spec, on_saved, &wait, &wait.error);
	while (!wait.id && !wait.error)
		g_main_context_iteration(NULL, TRUE);
	if (wait.error)
		g_propagate_error(error, wait.error);
	return wait.id;
}
