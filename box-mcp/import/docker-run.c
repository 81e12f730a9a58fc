#include "box-mcp/import/docker-run.h"

#include "box-mcp/import/env-file.h"
#include "common/base/json.h"
#include "common/images/entry-point.h"

#define HINT "add that server with `box mcp add --image`, and choose the other entries with --only"

enum meaning {
	IMPLIED, /* a sandbox is like that anyway, or has no use for it */
	VARIABLE,
	VARIABLES,
	VOLUME,
	MOUNT,
	NETWORK,
	MEMORY,
	ENTRY_POINT,
	SAME, /* box has it, by the name `own` */
};

static const struct option {
	const char *name, *letter;
	bool has_value;
	enum meaning meaning;
	const char *own;
} options[] = {
	{ "--interactive", "-i", false, IMPLIED, NULL },
	{ "--rm", NULL, false, IMPLIED, NULL },
	{ "--init", NULL, false, IMPLIED, NULL },
	{ "--quiet", "-q", false, IMPLIED, NULL },
	{ "--read-only", NULL, false, IMPLIED, NULL },
	{ "--cap-drop", NULL, true, IMPLIED, NULL },
	{ "--name", NULL, true, IMPLIED, NULL },
	{ "--label", "-l", true, IMPLIED, NULL },
	{ "--env", "-e", true, VARIABLE, NULL },
	{ "--env-file", NULL, true, VARIABLES, NULL },
	{ "--volume", "-v", true, VOLUME, NULL },
	{ "--mount", NULL, true, MOUNT, NULL },
	{ "--network", "--net", true, NETWORK, NULL },
	{ "--memory", "-m", true, MEMORY, NULL },
	{ "--entrypoint", NULL, true, ENTRY_POINT, NULL },
	{ "--workdir", "-w", true, SAME, "workdir" },
	{ "--cpus", NULL, true, SAME, "cpus" },
	{ "--pids-limit", NULL, true, SAME, "pids" },
};

struct translation {
	json_t *options, *env;
	const json_t *client_env, *given_env; /* the entry's, which only the docker program had; and the caller's */
	const char *program;
};

/* The caller's flags come first. */
static bool set_option(struct translation *translation, const char *name, const char *value)
{
	return json_object_get(translation->options, name) ||
	       json_object_set_new(translation->options, name, json_string(value)) == 0;
}

static bool add_variable(struct translation *translation, const char *text)
{
	const char *equals = strchr(text, '=');
	g_autofree char *name = g_strndup(text, strcspn(text, "="));
	const char *value = equals ? equals + 1 : box_json_string(translation->client_env, name) ?: g_getenv(name);

	value = box_json_string(translation->given_env, name) ?: value;
	if (value)
		json_object_set_new(translation->env, name, box_json_text(value));
	else
		box_warn("%s is not set here, so the server will not have it", name);
	return *name != '\0';
}

/* A source that is no path is a volume of the engine's. */
static bool add_mount(struct translation *translation, const char *source, const char *target, bool writable)
{
	if (!source || !target || *source != '/')
		return false;
	if (!json_object_get(translation->options, "mount"))
		json_object_set_new(translation->options, "mount", json_array());
	return json_array_append_new(json_object_get(translation->options, "mount"),
				     json_sprintf("%s:%s:%s", source, target, writable ? "rw" : "ro")) == 0;
}

static bool add_volume(struct translation *translation, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 3);
	guint count = g_strv_length(parts);

	if (count == 3 && !g_str_equal(parts[2], "ro") && !g_str_equal(parts[2], "rw"))
		return false;
	return count >= 2 && add_mount(translation, parts[0], parts[1], g_strcmp0(parts[2], "ro") != 0);
}

static bool add_long_mount(struct translation *translation, const char *text)
{
	g_auto(GStrv) fields = g_strsplit(text, ",", -1);
	const char *source = NULL, *target = NULL;
	bool writable = true;

	for (char **field = fields; *field; field++) {
		char *value = *field;
		const char *key = strsep(&value, "=");

		if (g_strv_contains((const char *[]){ "src", "source", NULL }, key))
			source = value;
		else if (g_strv_contains((const char *[]){ "dst", "destination", "target", NULL }, key))
			target = value;
		else if (g_strv_contains((const char *[]){ "ro", "readonly", NULL }, key))
			writable = g_strcmp0(value, "false") == 0 || g_strcmp0(value, "0") == 0;
		else if (!g_str_equal(key, "type") || g_strcmp0(value, "bind") != 0)
			return false;
	}
	return add_mount(translation, source, target, writable);
}

/* The engine's bridge is as near as can be to a server's default, the public network. */
static bool set_network(struct translation *translation, const char *name)
{
	static const struct {
		const char *theirs, *ours;
	} networks[] = { { "none", "off" }, { "host", "on" } };

	for (size_t i = 0; i < G_N_ELEMENTS(networks); i++)
		if (g_str_equal(name, networks[i].theirs))
			return set_option(translation, "network", networks[i].ours);
	return g_str_equal(name, "bridge");
}

static bool set_memory(struct translation *translation, const char *text)
{
	char *unit;
	double number = g_ascii_strtod(text, &unit);
	char power = g_ascii_tolower(*unit);
	g_autofree char *mib = g_strdup_printf("%.0f", power == 'g' ? number * 1024 : number);

	return (power == 'g' || power == 'm') && set_option(translation, "memory", mib);
}

static bool apply(struct translation *translation, const struct option *option, const char *value, GError **error)
{
	switch (option->meaning) {
	case VARIABLE:
		return add_variable(translation, value);
	case VARIABLES:
		return env_file_read(value, translation->env, error);
	case VOLUME:
		return add_volume(translation, value);
	case MOUNT:
		return add_long_mount(translation, value);
	case NETWORK:
		return set_network(translation, value);
	case MEMORY:
		return set_memory(translation, value);
	case ENTRY_POINT:
		translation->program = value;
		return *value != '\0';
	case SAME:
		return set_option(translation, option->own, value);
	case IMPLIED:
		break;
	}
	return true;
}

static const struct option *find_option(const char *word)
{
	g_autofree char *name = g_strndup(word, strcspn(word, "="));

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
		if (g_str_equal(name, options[i].name) || g_strcmp0(name, options[i].letter) == 0)
			return &options[i];
	return NULL;
}

/* Returns the words from the image on, or NULL. */
static char **read_options(struct translation *translation, char **word, GError **error)
{
	for (; *word && **word == '-'; word++) {
		const struct option *option = find_option(*word);
		const char *name = *word, *equals = strchr(name, '=');
		const char *value = equals ? equals + 1 : option && option->has_value ? *++word : "";

		if (option && value && apply(translation, option, value, error))
			continue;
		if (!*error)
			box_fail(error, BOX_BAD_CONFIG, HINT, "box has nothing like this use of docker's %.*s",
				 (int)strcspn(name, "="), name);
		return NULL;
	}
	if (*word)
		return word;
	box_fail(error, BOX_BAD_CONFIG, HINT, "its `docker run` names no image");
	return NULL;
}

/* The words after `run`, or NULL. */
static char **find_run(char **words)
{
	static const char *const engines[] = { "docker", "podman", NULL };
	g_autofree char *program = g_path_get_basename(*words++);

	if (!g_strv_contains(engines, program))
		return NULL;
	words += g_strcmp0(*words, "container") == 0;
	return g_strcmp0(*words, "run") == 0 ? words + 1 : NULL;
}

bool docker_run_translate(json_t *server, const json_t *model, GError **error)
{
	g_auto(GStrv) words = box_json_to_strv(json_object_get(server, "command"));
	char **rest = find_run(words);
	json_auto_t *env = json_object();
	struct translation translation = { json_object_get(server, "options"), env, json_object_get(server, "env"),
					   json_object_get(model, "env"), BOX_ENTRY_POINT };

	if (!rest)
		return true;
	rest = read_options(&translation, rest, error);
	if (!rest)
		return false;
	json_t *command = box_json_from_strv(rest);

	json_array_set_new(command, 0, json_string(translation.program));
	json_object_set_new(server, "command", command);
	json_object_set(server, "env", env);
	return set_option(&translation, "image", *rest);
}
