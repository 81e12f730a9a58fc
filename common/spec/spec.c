#include "common/spec/spec.h"

#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"

enum {
	MAX_SESSION_NAME = 4096
};

struct box_mount *box_mount_new(const char *source, const char *target, bool writable)
{
	struct box_mount *mount = g_new(struct box_mount, 1);

	*mount = (struct box_mount){ g_strdup(source), g_strdup(target), writable };
	return mount;
}

void box_mount_free(struct box_mount *mount)
{
	if (!mount)
		return;
	g_free(mount->source);
	g_free(mount->target);
	g_free(mount);
}

static struct box_spec *new_empty(void)
{
	struct box_spec *spec = g_new0(struct box_spec, 1);

	spec->mounts = g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
	spec->given = json_array();
	spec->activated = json_array();
	spec->protected = json_object();
	spec->directories = json_object();
	return spec;
}

void box_spec_free(struct box_spec *spec)
{
	if (!spec)
		return;
	g_free(spec->session);
	g_free(spec->tenant);
	g_free(spec->backend);
	g_free(spec->profile);
	g_free(spec->image);
	json_decref(spec->settings);
	g_free(spec->workspace);
	g_free(spec->workspace_target);
	g_free(spec->private_path);
	g_ptr_array_unref(spec->mounts);
	json_decref(spec->given);
	json_decref(spec->activated);
	json_decref(spec->protected);
	json_decref(spec->directories);
	g_strfreev(spec->allow_hosts);
	g_strfreev(spec->bound);
	g_clear_error(&spec->unusable_workspace);
	g_free(spec);
}

void box_spec_insist(struct box_spec *spec, const char *field)
{
	if (!box_json_contains(spec->given, field))
		json_array_append_new(spec->given, json_string(field));
}

void box_spec_set_image(struct box_spec *spec, const char *image)
{
	if (!*image || g_str_equal(image, BOX_DEFAULT_IMAGE))
		return;
	g_free(spec->image);
	spec->image = g_strdup(image);
}

/* The list maps each path, escaped since it need not be UTF-8, to [how, what]. */
void box_protect(struct box_spec *spec, const char *path, enum box_protection how, const char *what)
{
	g_autofree char *key = g_uri_escape_string(path, "/", TRUE);

	if (!json_object_get(spec->protected, key))
		json_object_set_new(spec->protected, key, json_pack("[is]", how, what));
}

static void protect_config(struct box_spec *spec)
{
	g_auto(GStrv) directories = box_config_directories(), files = box_config_files();

	for (char **directory = directories; *directory; directory++)
		box_protect(spec, *directory, BOX_PROTECT_DIRECTORY, "box's config");
	for (char **file = files; *file; file++)
		box_protect(spec, *file, BOX_PROTECT_FILE, "box's config");
}

static void protect_own(struct box_spec *spec)
{
	g_autofree char *runtime = box_runtime_path();

	protect_config(spec);
	box_protect(spec, box_config_string("local.skills_root"), BOX_PROTECT_STORE, "box's skill store");
	box_protect(spec, box_config_string("local.default_workspace"), BOX_PROTECT_ROUTE, "box's default workspace");
	/* A hosted server has its home there. */
	box_protect(spec, spec->private_path, BOX_PROTECT_STORE, "box's private data");
	box_protect(spec, runtime, BOX_PROTECT_DIRECTORY, "box's runtime directory");
	for (int i = 0; i < BOX_PROGRAM_DIRECTORIES; i++) {
		g_autofree char *directory = box_program_directory(i);

		if (directory && g_file_test(directory, G_FILE_TEST_IS_DIR))
			box_protect(spec, directory, BOX_PROTECT_DIRECTORY, "box's programs");
	}
}

static json_t *backend_settings(void)
{
	json_t *settings = json_object();

	for (const struct box_setting *setting = box_settings; setting < box_settings + box_setting_count; setting++) {
		const char *key = setting->key;

		if (!g_str_has_prefix(key, "docker.") && !g_str_has_prefix(key, "e2b."))
			continue;
		if (setting->type == BOX_SETTING_BOOL)
			json_object_set_new(settings, key, json_boolean(box_config_bool(key)));
		else if (setting->type == BOX_SETTING_INT)
			json_object_set_new(settings, key, json_integer(box_config_int(key)));
		else
			json_object_set_new(settings, key, box_json_text(box_config_string(key)));
	}
	return settings;
}

struct box_spec *box_spec_new(const char *tenant)
{
	const struct box_profile *profile = box_profile_current();
	struct box_spec *spec = new_empty();

	spec->tenant = g_strdup(tenant);
	spec->backend = g_strdup(box_config_string("backend"));
	spec->profile = g_strdup(profile->name);
	spec->workspace_target = g_strdup(BOX_WORKSPACE);
	spec->private_path = box_private_path();
	spec->workspace_writable = profile->workspace_writable;
	spec->network = profile->network;
	spec->read_only_root = profile->read_only_root;
	spec->cpus = profile->cpus;
	spec->memory_mb = profile->memory_mb;
	spec->pids = profile->pids;
	spec->disk_mb = box_config_int("local.workspace_quota_mb");
	spec->disk_reserve_mb = box_config_int("limits.disk_reserve_mb");
	spec->disk_entries = box_config_int("limits.max_workspace_entries");
	spec->ttl_sec = box_config_int("session_ttl_sec");
	spec->log = box_config_bool("log.enabled");
	spec->settings = backend_settings();
	protect_own(spec);
	box_spec_set_image(spec, box_config_string("local.image"));
	if (profile->locked) {
		box_spec_insist(spec, "network");
		box_spec_insist(spec, "allow_hosts");
		box_spec_insist(spec, "workspace_writable");
		box_spec_insist(spec, "read_only_root");
	}
	return spec;
}

const struct box_mount *box_spec_find_mount(const struct box_spec *spec, const char *target)
{
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (g_str_equal(mount->target, target))
			return mount;
	}
	return NULL;
}

void box_spec_set_mount(struct box_spec *spec, const struct box_mount *mount)
{
	struct box_mount *copy = box_mount_new(mount->source, mount->target, mount->writable);

	g_ptr_array_remove(spec->mounts, (void *)box_spec_find_mount(spec, copy->target));
	g_ptr_array_add(spec->mounts, copy);
}

bool box_mount_equal(const struct box_mount *a, const struct box_mount *b)
{
	return g_str_equal(a->source, b->source) && a->writable == b->writable;
}

bool box_check_session_name(const char *name, GError **error)
{
	if (!*name)
		return box_fail(error, BOX_USAGE, NULL, "the session's name is empty");
	if (strlen(name) > MAX_SESSION_NAME)
		return box_fail(error, BOX_USAGE, NULL, "the session's name is longer than %d bytes", MAX_SESSION_NAME);
	return g_utf8_validate(name, -1, NULL) ||
	       box_fail(error, BOX_USAGE, NULL, "the session's name \"%s\" is not UTF-8", name);
}

void box_spec_narrow_network(struct box_spec *spec)
{
	if (!spec->network || !box_config_is_set("allow_hosts"))
		return;
	spec->network = false;
	spec->allow_hosts = g_strdupv((char **)box_config_list("allow_hosts"));
}

static int compare_targets(const void *a, const void *b)
{
	return strcmp((*(struct box_mount *const *)a)->target, (*(struct box_mount *const *)b)->target);
}

void box_spec_sort_mounts(struct box_spec *spec)
{
	g_ptr_array_sort(spec->mounts, compare_targets);
}

static void identify(struct box_spec *spec, const char *source, const char *target)
{
	g_autofree char *id = json_object_get(spec->directories, target) ? NULL : box_directory_id(source);

	if (id)
		json_object_set_new(spec->directories, target, json_string(id));
}

void box_spec_identify(struct box_spec *spec)
{
	identify(spec, spec->workspace, spec->workspace_target);
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (!box_spec_skill_path(spec, mount->target))
			identify(spec, mount->source, mount->target);
	}
}

bool box_spec_binds(const struct box_spec *spec, const char *skill)
{
	return !spec->bound || g_strv_contains((const char *const *)spec->bound, skill);
}

const char *box_spec_skill_path(const struct box_spec *spec, const char *target)
{
	static const char prefix[] = BOX_SKILLS_DIRECTORY "/";
	const char *inside = box_path_beneath(target, spec->workspace_target);

	return inside && g_str_has_prefix(inside, prefix) ? inside + strlen(prefix) : NULL;
}

GPtrArray *box_spec_skill_mounts(const struct box_spec *spec)
{
	GPtrArray *skills = g_ptr_array_new();

	for (guint i = 0; i < spec->mounts->len; i++) {
		struct box_mount *mount = spec->mounts->pdata[i];

		if (box_spec_skill_path(spec, mount->target))
			g_ptr_array_add(skills, mount);
	}
	g_ptr_array_sort(skills, compare_targets);
	return skills;
}

gssize box_find_skill_mention(const char *text, const char *name)
{
	g_autofree char *path = g_build_filename(BOX_SKILLS_DIRECTORY, name, NULL);

	for (const char *at = text; (at = strstr(at, path)); at++) {
		char next = at[strlen(path)];

		if (!g_ascii_isalnum(next) && next != '-' && next != '_' && !(next & 0x80))
			return at - text;
	}
	return -1;
}

bool box_spec_check_startable(const struct box_spec *spec, GError **error)
{
	if (spec->unusable_workspace)
		g_propagate_error(error, g_error_copy(spec->unusable_workspace));
	return !spec->unusable_workspace;
}

json_t *box_mount_to_json(const struct box_mount *mount)
{
	return json_pack("{so so sb}", "source", box_json_text(mount->source), "target", box_json_text(mount->target),
			 "writable", mount->writable);
}

json_t *box_spec_to_json(const struct box_spec *spec)
{
	json_t *mounts = json_array();

	for (guint i = 0; i < spec->mounts->len; i++)
		json_array_append_new(mounts, box_mount_to_json(spec->mounts->pdata[i]));
	/* clang-format off */
	return json_pack("{so so so so so so so so sb sb sb sb sf sI sI sI sI sI so so so}",
		"session_id", box_json_text(spec->session),
		"tenant", box_json_text(spec->tenant),
		"backend", box_json_text(spec->backend),
		"profile", box_json_text(spec->profile),
		"image", box_json_text(spec->image),
		"workspace", box_json_text(spec->workspace),
		"workspace_target", box_json_text(spec->workspace_target),
		"private_path", box_json_text(spec->private_path),
		"workspace_writable", spec->workspace_writable,
		"network", spec->network,
		"read_only_root", spec->read_only_root,
		"persistent", spec->persistent,
		"cpus", spec->cpus,
		"memory_mb", (json_int_t)spec->memory_mb,
		"pids", (json_int_t)spec->pids,
		"disk_mb", (json_int_t)spec->disk_mb,
		"disk_entries", (json_int_t)spec->disk_entries,
		"ttl_sec", (json_int_t)spec->ttl_sec,
		"allow_hosts", spec->allow_hosts ? box_json_from_strv(spec->allow_hosts) : json_null(),
		"mounts", mounts,
		"given", json_copy(spec->given));
	/* clang-format on */
}

json_t *box_spec_to_private_json(const struct box_spec *spec)
{
	json_t *json = box_spec_to_json(spec);

	json_object_set_new(json, "log", json_boolean(spec->log));
	json_object_set_new(json, "disk_reserve_mb", json_integer(spec->disk_reserve_mb));
	json_object_set(json, "protected", spec->protected);
	json_object_update_new(json, json_pack("{sO? sb}", "settings", spec->settings, "trial", spec->trial));
	json_object_update_new(json, json_pack("{sb sb sO}", "recorded", spec->recorded, "automatic", spec->automatic,
					       "activated", spec->activated));
	if (spec->bound)
		json_object_set_new(json, "bound", box_json_from_strv(spec->bound));
	return json;
}

struct box_spec *box_spec_from_json(const json_t *json)
{
	struct box_spec *spec = new_empty();
	json_t *element;
	size_t i;

	spec->session = g_strdup(box_json_string(json, "session_id"));
	spec->tenant = g_strdup(box_json_string(json, "tenant"));
	spec->backend = g_strdup(box_json_string(json, "backend"));
	spec->profile = g_strdup(box_json_string(json, "profile"));
	spec->image = g_strdup(box_json_string(json, "image"));
	spec->settings = json_incref(json_object_get(json, "settings"));
	spec->trial = box_json_bool(json, "trial");
	spec->recorded = box_json_bool(json, "recorded");
	spec->automatic = box_json_bool(json, "automatic");
	json_array_extend(spec->activated, json_object_get(json, "activated"));
	if (json_is_array(json_object_get(json, "bound")))
		spec->bound = box_json_to_strv(json_object_get(json, "bound"));
	spec->log = box_json_bool(json, "log");
	json_object_update(spec->protected, json_object_get(json, "protected"));
	spec->workspace = g_strdup(box_json_string(json, "workspace"));
	spec->workspace_target = g_strdup(box_json_string(json, "workspace_target"));
	spec->private_path = g_strdup(box_json_string(json, "private_path"));
	spec->workspace_writable = box_json_bool(json, "workspace_writable");
	spec->network = box_json_bool(json, "network");
	if (json_is_array(json_object_get(json, "allow_hosts")))
		spec->allow_hosts = box_json_to_strv(json_object_get(json, "allow_hosts"));
	spec->read_only_root = box_json_bool(json, "read_only_root");
	spec->persistent = box_json_bool(json, "persistent");
	spec->cpus = json_number_value(json_object_get(json, "cpus"));
	spec->memory_mb = box_json_int(json, "memory_mb");
	spec->pids = box_json_int(json, "pids");
	spec->disk_mb = box_json_int(json, "disk_mb");
	spec->disk_reserve_mb = box_json_int(json, "disk_reserve_mb");
	spec->disk_entries = box_json_int(json, "disk_entries");
	spec->ttl_sec = box_json_int(json, "ttl_sec");
	json_array_foreach (json_object_get(json, "mounts"), i, element) {
		const char *source = box_json_string(element, "source"), *target = box_json_string(element, "target");

		if (source && target)
			g_ptr_array_add(spec->mounts,
					box_mount_new(source, target, box_json_bool(element, "writable")));
	}
	json_array_foreach (json_object_get(json, "given"), i, element)
		if (json_is_string(element))
			box_spec_insist(spec, json_string_value(element));
	return spec;
}

static const char conflict_hint[] =
	"leave that option out, use another session, or end this one with `box session stop`";

/* As text, so that a number is compared as it was rounded on its way to the keeper. */
static char *show_field(const json_t *spec, const char *field)
{
	const json_t *value = json_object_get(spec, field);

	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (json_is_boolean(value) && g_str_equal(field, "network"))
		return g_strdup(json_is_true(value) ? "on" : "off");
	return value && !json_is_null(value) ? box_json_dump(value) : g_strdup("none");
}

static bool field_agrees(const char *field, const char *running, const char *wanted)
{
	if (g_str_equal(field, "backend") && g_str_equal(wanted, "local"))
		return !g_str_equal(running, "host") && !g_str_equal(running, "e2b");
	return g_str_equal(running, wanted);
}

static bool check_fields(const struct box_spec *running, const struct box_spec *wanted, GError **error)
{
	json_auto_t *running_json = box_spec_to_json(running);
	json_auto_t *wanted_json = box_spec_to_json(wanted);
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
