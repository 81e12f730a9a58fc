#include "common/skills/registration.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/skills/langbot-store.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
	VERSION = 1,
	MAX_BYTES = 4096,
};

/*
 * Inode numbers are used again and device numbers change with a reboot, but a birth time does neither. NULL for a
 * directory that is not there.
 */
static char *identify(const char *path)
{
	struct statx st;

	if (!path || statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &st) < 0)
		return NULL;
	if (!(st.stx_mask & STATX_BTIME))
		return g_strdup_printf("%llu on %u:%u", st.stx_ino, st.stx_dev_major, st.stx_dev_minor);
	return g_strdup_printf("%llu born %lld.%09u", st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec);
}

static bool names_directory(const json_t *registration, const char *key, const char *path)
{
	g_autofree char *identity = identify(path);

	return identity && g_strcmp0(identity, box_json_string(registration, key)) == 0;
}

static json_t *load(const char *path)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_BYTES);
	json_auto_t *registration = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	return box_json_int(registration, "version") == VERSION ? json_incref(registration) : NULL;
}

/* NULL unless the package is the very one that was registered. */
static json_t *find(const char *store, const char *package)
{
	g_autofree char *name = g_path_get_basename(package);
	g_autofree char *path = g_build_filename(store, BOX_REGISTRATIONS, name, NULL);
	json_auto_t *registration = load(path);

	return names_directory(registration, "package", package) ? json_incref(registration) : NULL;
}

char *box_registration_text(const char *package, const char *workspace)
{
	g_autofree char *identity = identify(package), *owner = identity ? identify(workspace) : NULL;
	json_auto_t *registration =
		json_pack("{si ss ss}", "version", VERSION, "package", identity, "workspace", owner);

	return registration ? box_json_dump(registration) : NULL;
}

bool box_may_edit_skill(const struct box_spec *spec, const char *package)
{
	if (box_langbot_store_holds(package))
		return false;
	if (box_config_bool("edit_skills"))
		return true;
	g_autofree char *store = box_skills_path(spec->tenant);
	json_auto_t *registration = find(store, package);

	return names_directory(registration, "workspace", spec->workspace);
}

bool box_skill_is_renamed(const struct box_skill *skill)
{
	g_autofree char *store = g_path_get_dirname(skill->path), *directory = g_path_get_basename(skill->path);
	json_auto_t *registration = g_str_equal(directory, skill->name) ? NULL : find(store, skill->path);

	return registration != NULL;
}
