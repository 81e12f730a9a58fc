/* box skill request: one of LangBot's skill actions, for `box langbot serve`. */
#include "box-skill/cli/audit.h"
#include "box-skill/cli/commands.h"
#include "box-skill/langbot/author.h"
#include "box-skill/langbot/catalogue.h"
#include "box-skill/langbot/files.h"
#include "box-skill/langbot/upload.h"
#include "common/base/input.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/spec/mount.h"

enum {
	MAX_REQUEST = 32 << 20
};

static const struct action {
	const char *name;
	action_function *function;
	const char *change; /* its name in the audit log; NULL if it only reads */
} actions[] = {
	{ "box_list_skills", action_list, NULL },
	{ "box_get_skill", action_get, NULL },
	{ "box_create_skill", action_create, "create" },
	{ "box_update_skill", action_update, "update" },
	{ "box_delete_skill", action_delete, "remove" },
	{ "box_scan_skill_directory", action_scan, NULL },
	{ "box_list_skill_files", action_list_files, NULL },
	{ "box_read_skill_file", action_read_file, NULL },
	{ "box_write_skill_file", action_write_file, "write" },
	{ "box_preview_skill_zip", action_preview, NULL },
	{ "box_install_skill_zip", action_install, "install" },
};

static char *archive;

static const struct action *find_action(const char *name, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
		if (g_str_equal(actions[i].name, name))
			return &actions[i];
	box_fail(error, BOX_USAGE, "see box-skill(1)", "there is no skill action \"%s\"", name);
	return NULL;
}

static json_t *read_data(GError **error)
{
	g_autoptr(GString) text = box_read_json_input(MAX_REQUEST, "send less at a time", error);
	json_error_t cause;

	if (!text)
		return NULL;
	json_auto_t *data = json_loadb(text->str, text->len, JSON_ALLOW_NUL, &cause);

	if (json_is_object(data))
		return g_steal_pointer(&data);
	box_fail(error, BOX_INVALID_JSON, NULL, "the request is not a JSON object: %s",
		 data ? "it is an array" : cause.text);
	return NULL;
}

/* LangBot gives and expects real paths. */
static bool resolve_setting(const char *key, GError **error)
{
	g_autofree char *real = box_resolve_existing(box_config_string(key));

	return box_config_set(key, real, "its real path", error);
}

/* An upload may install several skills, and each gets a line. */
static void log_change(const char *tenant, const char *action, const json_t *data, const json_t *answer,
		       const GError *error)
{
	const json_t *installed = json_object_get(answer, "skills");
	const char *name = box_json_string(data, "name");

	for (size_t i = 0; i < MAX(json_array_size(installed), 1); i++) {
		const json_t *skill = installed ? json_array_get(installed, i) : json_object_get(data, "skill");
		json_t *change = skill_change(action, name ? name : box_json_string(skill, "name"), error);

		if (box_json_string(data, "path"))
			json_object_set(change, "path", json_object_get(data, "path"));
		box_audit_in(tenant, NULL, "skill", change);
	}
}

static int run_request(const struct box_flags *flags, char **arguments, GError **error)
{
	const struct action *action = find_action(arguments[0], error);
	g_autofree char *tenant = NULL;

	/* Without --tenant other commands take the only tenant there is, which would give its skills away here. */
	if (!action || (flags->tenant && !box_choose_tenant(flags->tenant, &tenant, error)) ||
	    !resolve_setting("local.skills_root", error) || !resolve_setting("local.default_workspace", error))
		return 0;
	json_auto_t *data = read_data(error);
	json_t *answer = data ? action->function(&(struct request){ tenant, data, archive }, error) : NULL;

	if (action->change)
		log_change(tenant, action->change, data, answer, *error);
	if (answer)
		box_json_print_new(json_pack("{sb so}", "ok", true, "data", answer));
	else if (box_error_is(*error, BOX_SKILL_EXISTS)) /* the usual hint names a flag */
		box_refine(error, BOX_SKILL_EXISTS, "delete that first, or choose another name");
	return 0;
}

static const GOptionEntry request_options[] = {
	BOX_VALUE("archive", 0, &archive, "FILE", "the upload to preview or install"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_request_command = {
	.name = "skill request",
	.arguments = "ACTION",
	.summary = "Carry out one of LangBot's skill actions, with its data as JSON on stdin",
	.options = { request_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.always_json = true,
	.run = run_request,
};
