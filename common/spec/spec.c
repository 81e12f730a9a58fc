#include "common/spec/spec.h"

#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/setting.h"
#include "common/spec/abilities.h"
#include "common/spec/skill-place.h"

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

enum type {
	TEXT,
	BOOL,
	REAL,
	INT,
	STRV,    /* may be NULL */
	NETWORK, /* in JSON, whether it is the host's own */
	NETWORK_NAME,
	MOUNTS,
	NAMES, /* a JSON array of strings */
	OBJECT,
};

/* When a session that starts again takes a field from its record. A flag of the caller's wins over the last three. */
enum recall {
	NEVER, /* or by rules of its own: see common/client/session-recall.c */
	WITH_PROFILE,
	IF_GIVEN,
	IF_GIVEN_OR_PROFILE,
	IF_GIVEN_OR_POSITIVE,
};

#define AT(member) offsetof(struct box_spec, member)

/* The names of all but the private ones are promised to users, and stand in the records of their sessions. */
static const struct field {
	const char *name;
	size_t offset;
	enum type type;
	enum box_spec_view view; /* the first that has it */
	enum recall recall;
} fields[] = {
	{ "session_id", AT(session), TEXT, BOX_SPEC_SHOWN, NEVER },
	{ "tenant", AT(tenant), TEXT, BOX_SPEC_SHOWN, NEVER },
	{ "backend", AT(backend), TEXT, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "profile", AT(profile), TEXT, BOX_SPEC_SHOWN, WITH_PROFILE },
	{ "image", AT(image), TEXT, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "workspace", AT(workspace), TEXT, BOX_SPEC_SHOWN, NEVER },
	{ "workspace_target", AT(workspace_target), TEXT, BOX_SPEC_SHOWN, NEVER },
	{ "private_path", AT(private_path), TEXT, BOX_SPEC_NAMED, NEVER },
	{ "workspace_writable", AT(workspace_writable), BOOL, BOX_SPEC_SHOWN, WITH_PROFILE },
	{ "network", AT(network_mode), NETWORK, BOX_SPEC_SHOWN, NEVER },
	{ "network_mode", AT(network_mode), NETWORK_NAME, BOX_SPEC_SHOWN, NEVER },
	{ "read_only_root", AT(read_only_root), BOOL, BOX_SPEC_SHOWN, WITH_PROFILE },
	{ "writable_root", AT(writable_root), BOOL, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "persistent", AT(persistent), BOOL, BOX_SPEC_SHOWN, NEVER },
	{ "cpus", AT(cpus), REAL, BOX_SPEC_SHOWN, IF_GIVEN_OR_PROFILE },
	{ "memory_mb", AT(memory_mb), INT, BOX_SPEC_SHOWN, IF_GIVEN_OR_PROFILE },
	{ "pids", AT(pids), INT, BOX_SPEC_SHOWN, IF_GIVEN_OR_PROFILE },
	{ "disk_mb", AT(disk_mb), INT, BOX_SPEC_SHOWN, IF_GIVEN_OR_POSITIVE },
	{ "disk_entries", AT(disk_entries), INT, BOX_SPEC_SHOWN, NEVER },
	{ "ttl_sec", AT(ttl_sec), INT, BOX_SPEC_SHOWN, NEVER },
	{ "allow_hosts", AT(allow_hosts), STRV, BOX_SPEC_SHOWN, NEVER },
	{ "secrets", AT(secrets), STRV, BOX_SPEC_SHOWN, NEVER },
	{ "mounts", AT(mounts), MOUNTS, BOX_SPEC_SHOWN, NEVER },
	{ "protect", AT(protect), STRV, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "unprotect", AT(unprotect), STRV, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "checkpoint", AT(checkpoint), BOOL, BOX_SPEC_SHOWN, IF_GIVEN },
	{ "given", AT(given), NAMES, BOX_SPEC_RECORDED, NEVER },
	{ "no_toolchains", AT(no_toolchains), BOOL, BOX_SPEC_RECORDED, IF_GIVEN },
	{ "network_implied", AT(network_implied), BOOL, BOX_SPEC_RECORDED, NEVER },
	{ "publish", AT(publish), STRV, BOX_SPEC_RECORDED, NEVER },
	{ "log", AT(log), BOOL, BOX_SPEC_PRIVATE, NEVER },
	{ "disk_reserve_mb", AT(disk_reserve_mb), INT, BOX_SPEC_PRIVATE, NEVER },
	{ "protected", AT(protected), OBJECT, BOX_SPEC_PRIVATE, NEVER },
	{ "settings", AT(settings), OBJECT, BOX_SPEC_PRIVATE, NEVER },
	{ "trial", AT(trial), BOOL, BOX_SPEC_PRIVATE, NEVER },
	{ "recorded", AT(recorded), BOOL, BOX_SPEC_PRIVATE, NEVER },
	{ "automatic", AT(automatic), BOOL, BOX_SPEC_PRIVATE, NEVER },
	{ "activated", AT(activated), NAMES, BOX_SPEC_PRIVATE, NEVER },
	{ "bound", AT(bound), STRV, BOX_SPEC_PRIVATE, NEVER },
	{ "project", AT(project), BOOL, BOX_SPEC_PRIVATE, NEVER },
	{ "authorities", AT(authorities), TEXT, BOX_SPEC_PRIVATE, NEVER },
	{ "trusted", AT(trusted), STRV, BOX_SPEC_PRIVATE, NEVER },
	{ "git", AT(git), OBJECT, BOX_SPEC_PRIVATE, NEVER },
	{ "toolchains", AT(toolchains), OBJECT, BOX_SPEC_PRIVATE, NEVER },
};

#define EACH_FIELD(field) \
	const struct field *field = fields; \
	(field) < fields + G_N_ELEMENTS(fields); \
	(field)++
#define MEMBER(type, spec, field) G_STRUCT_MEMBER(type, spec, (field)->offset)

json_t *box_mount_to_json(const struct box_mount *mount)
{
	return json_pack("{so so sb}", "source", box_json_text(mount->source), "target", box_json_text(mount->target),
			 "writable", mount->writable);
}

static json_t *mounts_to_json(const GPtrArray *mounts)
{
	json_t *json = json_array();

	for (guint i = 0; i < mounts->len; i++)
		json_array_append_new(json, box_mount_to_json(mounts->pdata[i]));
	return json;
}

static GPtrArray *mounts_from_json(const json_t *json)
{
	GPtrArray *mounts = g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
	json_t *element;
	size_t i;

	json_array_foreach (json, i, element) {
		const char *source = box_json_string(element, "source"), *target = box_json_string(element, "target");

		if (source && target)
			g_ptr_array_add(mounts, box_mount_new(source, target, box_json_bool(element, "writable")));
	}
	return mounts;
}

static json_t *field_to_json(const struct box_spec *spec, const struct field *field)
{
	switch (field->type) {
	case TEXT:
		return box_json_text(MEMBER(char *, spec, field));
	case BOOL:
		return json_boolean(MEMBER(bool, spec, field));
	case REAL:
		return json_real(MEMBER(double, spec, field));
	case INT:
		return json_integer(MEMBER(gint64, spec, field));
	case STRV:
		return MEMBER(char **, spec, field) ? box_json_from_strv(MEMBER(char **, spec, field)) : json_null();
	case NETWORK:
		return json_boolean(spec->network_mode == BOX_NETWORK_ON);
	case NETWORK_NAME:
		return json_string(box_network_name(spec->network_mode));
	case MOUNTS:
		return mounts_to_json(spec->mounts);
	default:
		return json_copy(MEMBER(json_t *, spec, field));
	}
}

/* The member holds nothing yet. A value that is missing, or of another type, leaves it empty. */
static void field_from_json(struct box_spec *spec, const struct field *field, json_t *value)
{
	g_auto(GStrv) strings = field->type == NAMES ? box_json_to_strv(value) : NULL;

	switch (field->type) {
	case TEXT:
		MEMBER(char *, spec, field) = g_strdup(json_string_value(value));
		break;
	case BOOL:
		MEMBER(bool, spec, field) = json_is_true(value);
		break;
	case REAL:
		MEMBER(double, spec, field) = json_number_value(value);
		break;
	case INT:
		MEMBER(gint64, spec, field) = json_integer_value(value);
		break;
	case STRV:
		MEMBER(char **, spec, field) = json_is_array(value) ? box_json_to_strv(value) : NULL;
		break;
	case NETWORK:
		spec->network_mode = json_is_true(value) ? BOX_NETWORK_ON : BOX_NETWORK_OFF;
		break;
	case NETWORK_NAME:
		/* The other modes follow from "network" and "allow_hosts". An earlier box reads this one as a list. */
		if (g_strcmp0(json_string_value(value), "public") == 0)
			spec->network_mode = BOX_NETWORK_PUBLIC;
		break;
	case MOUNTS:
		spec->mounts = mounts_from_json(value);
		break;
	case NAMES:
		MEMBER(json_t *, spec, field) = box_json_from_strv(strings);
		break;
	case OBJECT:
		MEMBER(json_t *, spec, field) = json_is_object(value) ? json_copy(value) : json_object();
	}
}

static void free_field(struct box_spec *spec, const struct field *field)
{
	if (field->type == TEXT)
		g_free(MEMBER(char *, spec, field));
	else if (field->type == STRV)
		g_strfreev(MEMBER(char **, spec, field));
	else if (field->type == MOUNTS)
		g_ptr_array_unref(spec->mounts);
	else if (field->type == NAMES || field->type == OBJECT)
		json_decref(MEMBER(json_t *, spec, field));
}

static void copy_field(struct box_spec *to, const struct box_spec *from, const struct field *field)
{
	json_auto_t *value = field_to_json(from, field);

	free_field(to, field);
	field_from_json(to, field, value);
}

json_t *box_spec_to_json(const struct box_spec *spec, enum box_spec_view view)
{
	json_t *json = json_object();

	for (EACH_FIELD(field))
		if (field->view <= view)
			json_object_set_new(json, field->name, field_to_json(spec, field));
	return json;
}

struct box_spec *box_spec_from_json(const json_t *json)
{
	struct box_spec *spec = g_new0(struct box_spec, 1);

	for (EACH_FIELD(field))
		field_from_json(spec, field, json_object_get(json, field->name));
	if (spec->network_mode == BOX_NETWORK_PUBLIC && !spec->allow_hosts)
		spec->allow_hosts = g_new0(char *, 1);
	else if (spec->network_mode != BOX_NETWORK_PUBLIC && spec->allow_hosts)
		spec->network_mode = BOX_NETWORK_LIST;
	spec->directories = json_object();
	return spec;
}

void box_spec_free(struct box_spec *spec)
{
	if (!spec)
		return;
	for (EACH_FIELD(field))
		free_field(spec, field);
	json_decref(spec->directories);
	json_decref(spec->secret_values);
	g_clear_error(&spec->unusable_workspace);
	g_free(spec);
}

void box_spec_complete(struct box_spec *shown, const struct box_spec *own)
{
	for (EACH_FIELD(field))
		if (field->view != BOX_SPEC_SHOWN)
			copy_field(shown, own, field);
}

/* What a flag once gave is always taken, and stays given. */
static bool inherits(struct box_spec *spec, const struct box_spec *was, const struct field *field, bool same_profile)
{
	if (field->recall == WITH_PROFILE)
		return same_profile;
	if (field->recall == NEVER || box_json_contains(spec->given, field->name))
		return false;
	if (box_json_contains(was->given, field->name)) {
		box_spec_mark_given(spec, field->name);
		return true;
	}
	return field->recall == IF_GIVEN_OR_POSITIVE ? MEMBER(gint64, was, field) > 0
						     : field->recall == IF_GIVEN_OR_PROFILE && same_profile;
}

void box_spec_inherit(struct box_spec *spec, const struct box_spec *was, bool same_profile)
{
	for (EACH_FIELD(field))
		if (inherits(spec, was, field, same_profile))
			copy_field(spec, was, field);
}

void box_spec_mark_given(struct box_spec *spec, const char *field)
{
	if (!box_json_contains(spec->given, field))
		json_array_append_new(spec->given, json_string(field));
}

/* LangBot names its default image even if nobody chose it, so that one is never pulled, and replaces no other. */
void box_spec_set_image(struct box_spec *spec, const char *image)
{
	bool may_be_default = !spec->image && box_backend_candidate(spec->backend, false, 0)->mounts_image;

	if (!*image || (g_str_equal(image, BOX_DEFAULT_IMAGE) &&
			(!may_be_default || box_backend_prefers_engine(spec->private_path, image))))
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

void box_spec_set_network(struct box_spec *spec, enum box_network mode, char *const *hosts)
{
	if (!hosts && box_config_is_set("allow_hosts"))
		hosts = box_config_list("allow_hosts");
	g_clear_pointer(&spec->allow_hosts, g_strfreev);
	spec->network_mode = mode == BOX_NETWORK_ON && hosts ? BOX_NETWORK_LIST : mode;
	spec->network_implied = false;
	if (box_spec_has_gateway(spec))
		spec->allow_hosts = hosts ? g_strdupv((char **)hosts) : g_new0(char *, 1);
}

void box_spec_imply_network(struct box_spec *spec)
{
	bool chosen = box_config_is_set("default_network");
	enum box_network mode = BOX_NETWORK_PUBLIC;

	if (chosen)
		box_text_to_network(box_config_string("default_network"), &mode);
	else if (box_config_is_set("allow_hosts"))
		mode = BOX_NETWORK_LIST;
	box_spec_set_network(spec, mode, NULL);
	spec->network_implied = !chosen;
}

bool box_spec_has_gateway(const struct box_spec *spec)
{
	return spec->network_mode == BOX_NETWORK_LIST || spec->network_mode == BOX_NETWORK_PUBLIC;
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
	return !spec->bound || g_strv_contains((const char *const *)spec->bound, box_skill_of_place(skill));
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
