#include "common/tools/describe.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/settings/ports.h"
#include "common/skills/catalogue.h"
#include "common/spec/abilities.h"
#include "common/tools/table.h"
#include "common/tools/tool.h"

enum {
	LONGEST_TIMEOUT_SEC = 365 * 86400,
	LIST_ROOM = 80, /* for hosts, and for mounts: with both, exec's description is still within 1024 bytes */
};

/* A session that was joined by name keeps its own profile. */
double box_tool_longest_timeout(const struct box_spec *spec, double flag, bool given)
{
	if (given)
		return flag > 0 ? flag : LONGEST_TIMEOUT_SEC;
	return (box_profile_find(spec->profile) ?: box_profile_current())->max_timeout_sec;
}

static void append_list(GString *text, char *const *items)
{
	size_t start = text->len;

	for (char *const *item = items; *item; item++) {
		g_autofree char *line = box_printable_line(*item);
		const char *comma = item == items ? "" : ", ";

		if (text->len - start + strlen(line) > LIST_ROOM) {
			g_string_append_printf(text, "%s%u more", comma, g_strv_length((char **)item));
			break;
		}
		g_string_append_printf(text, "%s%s", comma, line);
	}
	g_string_append_c(text, '.');
}

/* A model would not look for a key, so its host comes first. */
static char **describe_hosts(const struct box_spec *spec)
{
	g_autoptr(GStrvBuilder) hosts = g_strv_builder_new();

	for (char **rule = spec->secrets; rule && *rule; rule++) {
		const char *at = strchr(*rule, '@');
		g_autofree char *host = g_strdup_printf("%s (key: $%.*s)", at + 1, (int)(at - *rule), *rule);

		g_strv_builder_add(hosts, host);
	}
	if (spec->allow_hosts)
		g_strv_builder_addv(hosts, (const char **)spec->allow_hosts);
	return g_strv_builder_end(hosts);
}

static void append_network(GString *text, const struct box_spec *spec)
{
	g_auto(GStrv) hosts = describe_hosts(spec);

	switch (spec->network_mode) {
	case BOX_NETWORK_OFF:
		g_string_append(text, " There is no network, so nothing can be downloaded.");
		break;
	case BOX_NETWORK_LIST:
		append_list(g_string_append(text, " The network reaches only these hosts: "), hosts);
		break;
	case BOX_NETWORK_PUBLIC:
		g_string_append(text, " The network reaches the internet, but no private address.");
		if (*hosts)
			append_list(g_string_append(text, " It also reaches: "), hosts);
		break;
	case BOX_NETWORK_ON:
		g_string_append(text, " The network is on.");
		break;
	}
}

static void append_ports(GString *text, const struct box_spec *spec)
{
	struct box_port first;

	if (spec->publish && *spec->publish && box_port_parse(*spec->publish, &first, NULL))
		g_string_append_printf(text, " The user can open a server on port %d: see ports in the result.",
				       first.port);
}

/* Whichever backend "local" comes to be, it is like the first in all that a model is told. */
static const struct box_abilities *abilities_of(const struct box_spec *spec)
{
	return box_backend_find(spec->backend) ?: box_backends;
}

static void append_limits(GString *text, const struct box_spec *spec)
{
	if (!abilities_of(spec)->own_size)
		g_string_append_printf(text, " Limits: %ld MiB of memory, %.15g CPU, %ld processes.",
				       (long)spec->memory_mb, spec->cpus, (long)spec->pids);
	if (spec->disk_mb)
		g_string_append_printf(text, " Files may take %ld MiB.", (long)spec->disk_mb);
}

static void append_mounts(GString *text, const struct box_spec *spec)
{
	g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(g_free);

	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (!box_spec_skill_path(spec, mount->target))
			g_ptr_array_add(targets,
					g_strconcat(mount->target, mount->writable ? "" : " (read-only)", NULL));
	}
	g_ptr_array_add(targets, NULL);
	if (targets->pdata[0])
		append_list(g_string_append(text, " Also mounted: "), (char **)targets->pdata);
}

static void append_sandbox(GString *text, const struct box_spec *spec)
{
	if (!abilities_of(spec)->isolates) {
		g_string_append(text, " Nothing is isolated here: commands have all of the user's files and network.");
		return;
	}
	if (!spec->workspace_writable)
		g_string_append(text, " /workspace is read-only: write in /tmp.");
	append_network(text, spec);
	append_ports(text, spec);
	append_limits(text, spec);
	append_mounts(text, spec);
}

/* The default is given in words: a client that filled it in would cut short every command in the background. */
static void describe_timeout(json_t *schema, double most, bool binding)
{
	g_autofree char *in_background = binding ? g_strdup_printf("%.15g", most) : g_strdup("no limit");

	json_object_del(schema, "default");
	json_object_set_new(schema, "maximum", json_integer(MAX((json_int_t)most, 1)));
	json_object_set_new(schema, "description",
			    json_sprintf("%s By default %.15g. With background (see `process`), by default %s.",
					 box_json_string(schema, "description"), MIN(most, BOX_TOOL_TIMEOUT_SEC),
					 in_background));
}

static bool describe_exec(json_t *parameters, GString *text, const struct box_flags *flags, const struct box_spec *spec,
			  GError **error)
{
	g_autofree char *workdir = NULL;
	g_auto(GStrv) env = NULL;
	double flag;

	if (!box_run_flags(flags, &flag, &workdir, &env, error))
		return false;
	double seconds = box_tool_longest_timeout(spec, flag, flags->timeout);

	describe_timeout(json_object_get(parameters, "timeout_sec"), seconds, flags->timeout && flag > 0);
	json_object_set_new(json_object_get(parameters, "workdir"), "default",
			    box_json_text(workdir ?: spec->workspace_target));
	g_string_append_printf(text,
			       " Past %ld characters a stream is cut in the middle, and saved at output_path. "
			       "timeout_sec may be up to %.15g s.",
			       (long)box_config_int("limits.max_output_chars"), seconds);
	append_sandbox(text, spec);
	return true;
}

/* A tool's description is the one text that every client shows to its model, and reads again on a change. */
static void append_skills(GString *text, const struct box_spec *spec, size_t room)
{
	g_autoptr(GPtrArray) skills = box_catalogue_skills(spec->tenant, spec->bound);

	box_catalogue_append_brief(g_string_append(text, "\n\n"), skills, room);
}

static bool mentions_withheld(const char *sentence, const struct box_spec *spec, char *const *named)
{
	for (const struct box_tool *tool = box_tools; tool->name; tool++) {
		g_autofree char *mention = g_strdup_printf("`%s`", tool->name);

		if (strstr(sentence, mention) && box_tool_withheld(tool->name, spec, named))
			return true;
	}
	return false;
}

/* The description of a tool or a parameter, less the sentences that would send a model to a tool that it lacks. */
static GString *relevant_text(const json_t *schema, const struct box_spec *spec, char *const *named)
{
	GString *text = g_string_new(NULL);

	for (const char *rest = box_json_string(schema, "description"); *rest;) {
		const char *stop = strstr(rest, ". ");
		g_autofree char *sentence = g_strndup(rest, stop ? (size_t)(stop + 2 - rest) : strlen(rest));

		if (!mentions_withheld(sentence, spec, named))
			g_string_append(text, sentence);
		rest += strlen(sentence);
	}
	return g_string_truncate(text, strlen(g_strchomp(text->str)));
}

/* A parameter of which nothing is left to say is of use only with a tool that is withheld. */
static void narrow_parameters(json_t *parameters, const struct box_spec *spec, char *const *named)
{
	const char *name;
	json_t *parameter;
	void *next;

	json_object_foreach_safe (parameters, next, name, parameter) {
		g_autoptr(GString) text = relevant_text(parameter, spec, named);

		if (text->len)
			json_object_set_new(parameter, "description", json_string(text->str));
		else
			json_object_del(parameters, name);
	}
}

static bool reaches_outside(const struct box_spec *spec)
{
	return spec->network_mode != BOX_NETWORK_OFF || !abilities_of(spec)->isolates;
}

json_t *box_tool_describe(const struct box_flags *flags, const struct box_spec *spec, char *const *named, size_t room,
			  GError **error)
{
	json_auto_t *all = box_tool_schemas(), *offered = json_array();
	json_t *tool;
	size_t i;

	json_array_foreach (all, i, tool) {
		const char *name = box_json_string(tool, "name");
		json_t *parameters = json_object_get(json_object_get(tool, "inputSchema"), "properties");
		g_autoptr(GString) text = relevant_text(tool, spec, named);

		if (g_str_equal(name, "exec") && !describe_exec(parameters, text, flags, spec, error))
			return NULL;
		if (box_tool_withheld(name, spec, named))
			continue;
		if (g_str_equal(name, "activate"))
			append_skills(text, spec, room);
		if (!reaches_outside(spec))
			json_object_set_new(json_object_get(tool, "annotations"), "openWorldHint", json_false());
		narrow_parameters(parameters, spec, named);
		json_object_set_new(tool, "description", box_json_text(text->str));
		json_array_append(offered, tool);
	}
	return json_incref(offered);
}
