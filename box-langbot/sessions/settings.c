#include "box-langbot/sessions/settings.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/mount.h"

#include <fcntl.h>
#include <unistd.h>

#define ADMISSION_MARK "admission-required" /* an empty file in the private directory */
#define SOURCE "LangBot's config"
#define ROOTS "local.allowed_mount_roots"

static const char *const directory_keys[] = { "local.host_root", "local.default_workspace", "local.skills_root" };

static GPtrArray *bounds; /* where a client may put those directories; NULL: anywhere */
static json_t *accepted;  /* the clients' blocks so far */
static bool admission;
static bool awaits_policy; /* the last server here was in admission mode, and no client has said whether this one is */
static char *policy_fault;
static char *own_private_path; /* before any client has moved it, and so where the next server looks for the mark */

bool settings_admission_is_on(void)
{
	return admission || awaits_policy;
}

const char *settings_admission_fault(void)
{
	if (!admission)
		return awaits_policy ? "box was in admission mode before it restarted, and has no policy yet; let "
				       "LangBot connect, "
				       "or start box with --config and LangBot's data/config.yaml"
				     : NULL;
	if (policy_fault || box_config_bool("admission.required"))
		return policy_fault;
	return "admission mode stays on until box restarts; set box.admission.required again, or restart box";
}

static json_t *look_up(const json_t *block, const char *key)
{
	const char *dot = strchr(key, '.');
	g_autofree char *section = dot ? g_strndup(key, dot - key) : NULL;
	json_t *value = dot ? json_object_get(json_object_get(block, section), dot + 1) : json_object_get(block, key);

	return json_is_null(value) ? NULL : value;
}

static bool take(const json_t *block, const char *key, GError **error)
{
	const json_t *value = look_up(block, key);

	return !value || box_config_assign(key, value, SOURCE, NULL, error);
}

/* LangBot itself applies the profile, the image and the quota, and knows values of them that box does not. */
static bool take_plain_keys(const json_t *block, GError **error)
{
	for (size_t i = 0; i < box_setting_count; i++) {
		const char *key = box_settings[i].key;
		/* A client must not send the operator's key to a service of its choice. */
		bool is_open_e2b = g_str_has_prefix(key, "e2b.") && !box_config_is_set(key) &&
				   !(g_str_equal(key, "e2b.api_url") && !look_up(block, "e2b.api_key"));

		if (g_str_equal(key, "limits.max_workspace_entries") && box_config_is_set(key))
			continue;
		if ((is_open_e2b || g_str_has_prefix(key, "limits.") || g_str_has_prefix(key, "docker.")) &&
		    !take(block, key, error))
			return false;
	}
	/* A client may set a list where the operator has none, but not one that would add to the operator's network. */
	bool would_add =
		box_config_is_set("default_network") && g_str_equal(box_config_string("default_network"), "public");

	if (!box_config_is_set("allow_hosts") && look_up(block, "allow_hosts")) {
		if (would_add)
			box_warn("LangBot's box.allow_hosts is not used, since box was started with --network public");
		else if (!take(block, "allow_hosts", error))
			return false;
	}
	/* A client can turn checkpoints on, but not the operator's off. */
	return (box_config_bool("checkpoint") || take(block, "checkpoint", error)) &&
	       take(block, "session_ttl_sec", error);
}

static bool isolates_nothing(const char *name)
{
	const struct box_abilities *backend = box_backend_find(name);

	return backend && !backend->isolates;
}

static bool take_backend(const json_t *block, bool may_choose_host, GError **error)
{
	g_autofree char *own = box_config_is_set("backend") ? g_strdup(box_config_string("backend")) : NULL;
	json_auto_t *checked = NULL;

	if (look_up(block, "backend"))
		checked = box_setting_check(box_setting_find("backend"), look_up(block, "backend"), NULL, NULL);
	const char *asked = json_string_value(checked);

	if (box_backend_is_choice(asked) || json_is_null(checked) || (own && g_strcmp0(asked, own) == 0))
		return true;
	if (isolates_nothing(asked) && own)
		return box_fail(error, BOX_BAD_CONFIG, "change box.backend in box's own settings too",
				"the %s backend isolates nothing, and box was started with the backend %s", asked, own);
	if (isolates_nothing(asked) && !may_choose_host)
		return box_fail(error, BOX_BAD_CONFIG, "set LANGBOT_BOX_CONTROL_TOKEN for both box and LangBot",
				"the %s backend isolates nothing, so over WebSocket it needs a control token", asked);
	if (!asked || !own || box_backend_is_choice(own) || isolates_nothing(own))
		return take(block, "backend", error);
	box_warn("LangBot asks for the backend %s, but box was started with %s, and keeps to that", asked, own);
	return true;
}

static bool check_within_bounds(const char *key, GError **error)
{
	g_autofree char *path = box_resolve_existing(box_config_string(key));

	for (guint i = 0; bounds && i < bounds->len; i++)
		if (box_path_beneath(path, bounds->pdata[i]))
			return true;
	return !bounds ||
	       box_fail(error, BOX_BAD_CONFIG, SETTINGS_MISMATCH_HINT,
			SOURCE " puts box.%s at %s, outside the box." ROOTS " that box was started with", key, path);
}

static bool take_directories(const json_t *block, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(directory_keys); i++) {
		const char *key = directory_keys[i], *text = json_string_value(look_up(block, key));
		/* A relative path is meant from LangBot's directory, which the operator's own value knows better. */
		bool yields = box_config_is_set(key) && text && *text != '/';

		if (!yields && g_strcmp0(text, "") != 0 && !take(block, key, error))
			return false;
		if (!check_within_bounds(key, error))
			return false;
	}
	return true;
}

static void add_root(const char *path)
{
	json_auto_t *roots = box_json_from_strv(box_config_list(ROOTS));

	if (!box_json_contains(roots, path))
		json_array_append_new(roots, box_json_text(path));
	box_config_assign(ROOTS, roots, SOURCE, NULL, NULL);
}

static bool take_roots(const json_t *block, GError **error)
{
	if (bounds)
		return true;
	if (!take(block, ROOTS, error))
		return false;
	if (!look_up(block, ROOTS))
		add_root("/tmp"); /* as in LangBot's stock config */
	add_root(box_config_string("local.host_root"));
	return true;
}

static bool take_policy_keys(const json_t *block, GError **error)
{
	json_t *section = look_up(block, "admission"), *value;
	const char *name;

	if (section && !json_is_object(section))
		return box_fail(error, BOX_BAD_CONFIG, NULL, SOURCE ": box.admission must be a mapping");
	json_object_foreach (section, name, value) {
		g_autofree char *key = g_strconcat("admission.", name, NULL);

		if (!box_setting_find(key))
			return box_fail(error, BOX_BAD_CONFIG, NULL, SOURCE ": box.%.200s is not a setting", key);
		if (!take(block, key, error))
			return false;
	}
	return true;
}

/* What cannot be understood may have been meant to turn the mode on. */
static void take_policy(const json_t *block)
{
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&policy_fault, g_free);
	if (!take_policy_keys(block, &error))
		policy_fault = g_strconcat(error->message,
					   "; correct it, and restart box if admission mode is not wanted", NULL);
	admission = admission || error || box_config_bool("admission.required");
}

static bool set_mark(const char *private, GError **error)
{
	g_autofree char *mark = g_build_filename(private, ADMISSION_MARK, NULL);

	if (!admission)
		return !g_file_test(mark, G_FILE_TEST_EXISTS) || unlink(mark) == 0 ||
		       box_fail_errno(error, "cannot remove %s", mark);
	BOX_AUTO_FD int directory = box_open_private_directory(private, error);

	if (directory < 0)
		return false;
	BOX_AUTO_FD int fd = openat(directory, ADMISSION_MARK, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd >= 0 || box_fail_errno(error, "cannot create %s", mark);
}

/* So that after a restart no request gets in ahead of the policy. */
static bool note_admission(GError **error)
{
	g_autofree char *private = box_private_path();

	return set_mark(private, error) &&
	       (set_mark(own_private_path, error) || box_refine(error, BOX_BAD_CONFIG, SETTINGS_MISMATCH_HINT));
}

static bool take_block(const json_t *block, bool may_choose_host, GError **error)
{
	box_config_revert();
	take_policy(block);
	return take_plain_keys(block, error) && take_backend(block, may_choose_host, error) &&
	       take_directories(block, error) && take_roots(block, error);
}

static bool make_default_workspace(GError **error)
{
	g_autofree char *path = box_workspace_path(NULL);
	g_autofree char *made = box_mount_make_workspace(path, NULL, error);

	return made || box_refine(error, BOX_BAD_CONFIG, SETTINGS_MISMATCH_HINT);
}

bool settings_apply(json_t *block, bool may_choose_host, GError **error)
{
	json_auto_t *merged = json_copy(accepted);

	json_object_update(merged, block);
	/* A backend that an earlier block chose has been allowed already. */
	if (!take_block(merged, may_choose_host || !json_object_get(block, "backend"), error) ||
	    !make_default_workspace(error) || !note_admission(error)) {
		take_block(accepted, true, NULL);
		return false;
	}
	json_object_update(accepted, block);
	awaits_policy = false;
	return true;
}

void settings_start(void)
{
	if (box_config_is_set(ROOTS)) {
		/* An empty list means host_root, which a client may move. */
		if (!*box_config_list(ROOTS))
			add_root(box_config_string("local.host_root"));
		bounds = g_ptr_array_new();
		for (char *const *root = box_config_list(ROOTS); *root; root++)
			g_ptr_array_add(bounds, box_resolve_existing(*root));
		for (size_t i = 0; i < G_N_ELEMENTS(directory_keys); i++)
			g_ptr_array_add(bounds, box_resolve_existing(box_config_string(directory_keys[i])));
	}
	own_private_path = box_private_path();
	g_autofree char *mark = g_build_filename(own_private_path, ADMISSION_MARK, NULL);

	awaits_policy = g_file_test(mark, G_FILE_TEST_EXISTS);
	accepted = json_object();
	box_config_mark();
	take_block(accepted, true, NULL);
}
