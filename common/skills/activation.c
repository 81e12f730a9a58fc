#include "common/skills/activation.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/job.h"
#include "common/client/session-record.h"
#include "common/settings/layout.h"
#include "common/skills/environment.h"
#include "common/skills/langbot-store.h"
#include "common/skills/store.h"
#include "common/spec/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A record holds {version, tenant, skills: {NAME: PATH}}. */
enum {
	VERSION = 1,
	MAX_RECORD = 16 << 20,
	STALE_AFTER_SEC = 7 * 86400,
};

/* A missing record is an empty one. */
static json_t *read_record(const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_RECORD);

	if (!text && errno == ENOENT)
		return json_pack("{si s{}}", "version", VERSION, "skills");
	json_auto_t *record = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	if (box_json_int(record, "version") == VERSION && json_is_object(json_object_get(record, "skills")))
		return json_incref(record);
	box_fail(error, BOX_SESSION_CONFLICT, "clear it with `box session stop`",
		 "the record of the session's skills, %s, is damaged or from another version of box", path);
	return NULL;
}

static struct box_mount *mount_at(const struct box_spec *spec, const char *name, const char *source)
{
	g_autofree char *target = g_build_filename(spec->workspace_target, BOX_SKILLS_DIRECTORY, name, NULL);

	return box_mount_new(source, target, false);
}

struct box_mount *box_skill_mount(const struct box_spec *spec, const struct box_skill *skill, GError **error)
{
	char source[PATH_MAX];

	if (!realpath(skill->path, source))
		box_fail_errno(error, "cannot mount the skill %s", skill->name);
	else if (!g_utf8_validate(source, -1, NULL))
		box_fail(error, BOX_BAD_MOUNT, "rename its directory",
			 "cannot mount the skill %s: its path is not UTF-8", skill->name);
	else
		return mount_at(spec, skill->name, source);
	return NULL;
}

/* One that no longer loads counts, so that an agent can mend what its own edit broke. */
static bool is_still_at(const char *name, const char *path)
{
	BOX_AUTO_FD int directory = box_openat2(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	g_autoptr(GError) failure = NULL;
	g_autoptr(BoxSkill) skill = directory < 0 ? NULL : box_skill_load(directory, path, &failure);

	return directory >= 0 && (!skill || g_str_equal(skill->name, name));
}

/* The recorded path spares each command a search of the store. */
static struct box_mount *find_again(const struct box_spec *spec, const char *name, const char *path)
{
	g_autoptr(GError) gone = NULL;

	/* A revision of LangBot's stays where it is when the skill is changed or deleted. */
	if (path && !box_langbot_store_holds(path) && is_still_at(name, path))
		return mount_at(spec, name, path);
	g_autoptr(BoxSkill) skill = box_store_find(spec->tenant, name, spec->bound, &gone);

	return skill ? box_skill_mount(spec, skill, &gone) : NULL;
}

bool box_activation_load(struct box_spec *spec, GError **error)
{
	g_autofree char *file = spec->session ? box_record_path(spec, BOX_SKILLS_SUFFIX) : NULL;

	/* Most sessions have none, and this is all that they pay. */
	if (!file || access(file, F_OK) < 0)
		return true;
	json_auto_t *record = read_record(file, error);
	const char *name;
	json_t *path;

	json_object_foreach (json_object_get(record, "skills"), name, path) {
		struct box_mount *mount =
			box_spec_binds(spec, name) ? find_again(spec, name, json_string_value(path)) : NULL;

		if (mount && !box_spec_find_mount(spec, mount->target)) {
			g_ptr_array_add(spec->mounts, g_steal_pointer(&mount));
			json_array_append_new(spec->activated, json_string(name));
			box_environment_mount(spec, name);
		}
		box_mount_free(mount);
	}
	if (json_array_size(spec->activated) > 0)
		utimensat(AT_FDCWD, file, NULL, 0);
	return record != NULL;
}

/* Skills go with their session's record. These are of sessions that have none, such as one that never ran a command. */
static void sweep(int records)
{
	g_autoptr(GPtrArray) names = box_list_runtime_directory(records, BOX_SKILLS_SUFFIX);

	for (guint i = 0; names && i < names->len; i++) {
		const char *name = names->pdata[i];
		g_autofree char *session = g_strdup_printf("%.*s" BOX_RECORD_SUFFIX, (int)strcspn(name, "."), name);
		struct stat st;

		if (fstatat(records, name, &st, 0) == 0 && time(NULL) - st.st_mtime > STALE_AFTER_SEC &&
		    faccessat(records, session, F_OK, 0) < 0)
			unlinkat(records, name, 0);
	}
}

static bool add_to_record(const struct box_spec *spec, const char *name, const char *source, GError **error)
{
	g_autofree char *path = box_record_path(spec, BOX_SKILLS_SUFFIX);
	BOX_AUTO_FD int records = box_records_lock(spec, error);

	if (records < 0)
		return false;
	sweep(records);
	json_auto_t *record = read_record(path, error);

	if (!record)
		return false;
	json_object_set_new(record, "tenant", box_json_text(spec->tenant));
	json_object_set_new(json_object_get(record, "skills"), name, json_string(source));
	g_autofree char *text = box_json_dump(record);

	return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

/* As a mere field, the spec starts no session. */
static bool mount_if_running(const struct box_spec *spec, const struct box_mount *mount, GError **error)
{
	json_auto_t *fields = json_pack("{so}", "spec", box_spec_to_json(spec, BOX_SPEC_NAMED));
	struct box_request show = { .op = "show", .fields = fields, .tenant = spec->tenant, .session = spec->session };
	g_autoptr(GError) failure = NULL;

	json_object_set_new(json_object_get(fields, "spec"), "mounts", json_pack("[o]", box_mount_to_json(mount)));
	json_auto_t *reply = box_ask(&show, 0, &failure);

	if (reply || box_error_is(failure, BOX_SESSION_NOT_FOUND))
		return true;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

bool box_activate(const struct box_spec *spec, const struct box_skill *skill, GError **error)
{
	struct box_mount *mount = box_skill_mount(spec, skill, error);
	/* A skill that cannot be mounted is not recorded, or it would fail every later command. */
	bool done = mount && (!spec->workspace || box_check_skills_mount_point(spec->workspace, error)) &&
		    mount_if_running(spec, mount, error) && add_to_record(spec, skill->name, mount->source, error);

	if (done && !box_json_contains(spec->activated, skill->name))
		json_array_append_new(spec->activated, json_string(skill->name));
	box_mount_free(mount);
	return done;
}

bool box_skills_add_mounts(struct box_spec *spec, char *const *names, json_t *named, GError **error)
{
	for (char *const *name = names; name && *name; name++) {
		g_autoptr(BoxSkill) skill = box_store_find(spec->tenant, *name, NULL, error);
		struct box_mount *mount = skill ? box_skill_mount(spec, skill, error) : NULL;

		if (!mount)
			return false;
		box_spec_set_mount(spec, mount);
		box_mount_free(mount);
		if (named) {
			json_array_append_new(named, json_string(skill->name));
			box_environment_mount(spec, skill->name);
		}
	}
	return true;
}
