/* No symlink is followed here, since one could lead to something that a sandbox writes. */
#include "common/skills/langbot-store.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <fcntl.h>

#define REGISTRY BOX_LANGBOT_STORE "/registry"
#define ENTRY_SUFFIX ".json"
#define DIGEST_PREFIX "sha256:"

enum {
	FORMAT = 1,
	DIGEST_DIGITS = 64,
	MAX_ENTRY = 8 << 20, /* it repeats the description */
};

GPtrArray *box_langbot_store_names(int store)
{
	BOX_AUTO_FD int registry = box_open_beneath(store, REGISTRY, O_PATH | O_DIRECTORY);
	GPtrArray *names = registry < 0 ? NULL : box_list_directory(registry);

	for (guint i = names ? names->len : 0; i-- > 0;) {
		char *name = names->pdata[i];

		if (g_str_has_suffix(name, ENTRY_SUFFIX))
			name[strlen(name) - strlen(ENTRY_SUFFIX)] = '\0';
		else
			g_ptr_array_remove_index_fast(names, i);
	}
	return names;
}

static const char *current_digest(const json_t *entry)
{
	const char *revision = box_json_string(entry, "current_revision");

	if (box_json_int(entry, "format") != FORMAT || !revision || !g_str_has_prefix(revision, DIGEST_PREFIX))
		return NULL;
	const char *digest = revision + strlen(DIGEST_PREFIX);

	return strspn(digest, "0123456789abcdef") == DIGEST_DIGITS && !digest[DIGEST_DIGITS] ? digest : NULL;
}

/* The path of the current revision's package, from the top of the store. */
static char *read_entry(int store, const char *store_path, const char *name, GError **error)
{
	g_autofree char *path = g_strconcat(REGISTRY "/", name, ENTRY_SUFFIX, NULL);
	BOX_AUTO_FD int file = box_open_beneath(store, path, O_RDONLY | O_NONBLOCK);
	g_autoptr(GString) text = file < 0 ? NULL : box_read_all(file, MAX_ENTRY);

	if (!text) {
		box_fail_errno(error, "cannot read %s/%s", store_path, path);
		return NULL;
	}
	json_auto_t *entry = json_loadb(text->str, text->len, JSON_ALLOW_NUL, NULL);
	const char *digest = current_digest(entry);

	if (digest)
		return g_build_filename(BOX_LANGBOT_STORE, "revisions", digest, "package", NULL);
	box_fail(error, BOX_BAD_SKILL, NULL, "%s/%s is damaged, or from a later LangBot than box knows", store_path,
		 path);
	return NULL;
}

struct box_skill *box_langbot_store_load(int store, const char *store_path, const char *name, GError **error)
{
	g_autofree char *inner = read_entry(store, store_path, name, error);

	if (!inner)
		return NULL;
	g_autofree char *path = g_build_filename(store_path, inner, NULL);
	BOX_AUTO_FD int package = box_open_beneath(store, inner, O_PATH | O_DIRECTORY);

	if (package < 0) {
		box_fail_errno(error, "cannot open %s, the current revision of %s", path, name);
		return NULL;
	}
	g_autoptr(BoxSkill) skill = box_skill_load(package, path, error);

	if (!skill || g_str_equal(skill->name, name))
		return g_steal_pointer(&skill);
	box_fail(error, BOX_BAD_SKILL, NULL, "%s is the current revision of %s, but is named %s", path, name,
		 skill->name);
	return NULL;
}

bool box_langbot_store_has_taken_over(int store)
{
	BOX_AUTO_FD int marker = box_open_beneath(store, BOX_LANGBOT_STORE "/legacy-import-complete", O_PATH);

	return marker >= 0;
}

bool box_langbot_store_holds(const char *path)
{
	return g_str_has_prefix(path, BOX_LANGBOT_STORE "/") || strstr(path, "/" BOX_LANGBOT_STORE "/");
}
