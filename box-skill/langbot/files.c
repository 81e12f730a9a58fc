/* Listing, reading and writing the files of a skill. */
#include "box-skill/langbot/files.h"

#include "box-skill/langbot/package.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/workspace/quota-hold.h"

#include <errno.h>
#include <fcntl.h>

enum {
	MAX_TEXT = 1 << 20,
	USUAL_ENTRIES = 200,
	MAX_ENTRIES = 1000,
};

struct target {
	const json_t *data;
	const struct box_skill *skill;
	int package;
	const char *path; /* relative and normalised; "." for the package */
};

static char *normalise(const char *path, const char *root, GError **error)
{
	g_autofree char *whole = g_canonicalize_filename(path, root);
	const char *inner = *path == '/' ? NULL : box_path_beneath(whole, root);

	if (inner)
		return g_strdup(*inner ? inner : ".");
	box_fail(error, BOX_OUTSIDE_WORKSPACE, "give a path relative to it",
		 "%.1000s leads outside the skill's package", path);
	return NULL;
}

static json_t *with_target(const struct request *request, json_t *(*function)(const struct target *, GError **),
			   GError **error)
{
	g_autofree char *given = request_text(request->data, "path", ".", error);
	g_autoptr(BoxSkill) skill = given ? request_skill(request, error) : NULL;
	g_autofree char *path = skill ? normalise(given, skill->path, error) : NULL;
	BOX_AUTO_FD int package = path ? package_open(skill, error) : -1;

	if (package < 0)
		return NULL;
	g_auto(BoxRights) rights = { 0 };
	json_t *answer = box_act_as_owner_of(&rights, package, error)
				 ? function(&(struct target){ request->data, skill, package, path }, error)
				 : NULL;

	if (answer)
		json_object_set_new(answer, "skill", json_pack("{ss}", "name", skill->name));
	return answer;
}

/* A link that dangles or leaves the package shows as an empty file. */
static json_t *describe_entry(const struct target *target, const char *name)
{
	g_autofree char *path = g_build_filename(g_str_equal(target->path, ".") ? "" : target->path, name, NULL);
	struct stat st = { 0 };
	BOX_AUTO_FD int found = package_find(target->package, path, &st, NULL);
	bool is_directory = found >= 0 && S_ISDIR(st.st_mode);

	return json_pack("{so so sb so}", "path", box_json_text(path), "name", box_json_text(name), "is_dir",
			 is_directory, "size", is_directory ? json_null() : json_integer(st.st_size));
}

static json_t *list_files(const struct target *target, GError **error)
{
	const json_t *wanted = json_object_get(target->data, "max_entries");
	json_int_t limit = wanted ? MIN(json_integer_value(wanted), MAX_ENTRIES) : USUAL_ENTRIES, visible = 0;
	struct stat st;

	if (limit < 1) {
		box_fail(error, BOX_BAD_ARGUMENT, NULL, "max_entries must be a whole number above 0");
		return NULL;
	}
	BOX_AUTO_FD int directory = package_find(target->package, target->path, &st, error);

	if (directory < 0)
		return NULL;
	g_autoptr(GPtrArray) names = box_list_directory(directory);

	if (!names) {
		box_fail_errno(error, "cannot list %s", target->path);
		return NULL;
	}
	json_t *entries = json_array();

	g_ptr_array_sort(names, box_compare_strings);
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];

		if ((*name != '.' || box_json_bool(target->data, "include_hidden")) && ++visible <= limit)
			json_array_append_new(entries, describe_entry(target, name));
	}
	return json_pack("{ss so sb}", "base_path", target->path, "entries", entries, "truncated", visible > limit);
}

static bool refuse_size(const char *path, GError **error)
{
	return box_fail(error, BOX_TOO_LARGE, NULL, "%s is past the limit of %d bytes", path, MAX_TEXT);
}

static json_t *read_file(const struct target *target, GError **error)
{
	struct stat st;
	BOX_AUTO_FD int found = package_find(target->package, target->path, &st, error);

	if (found < 0 || !box_require_regular(&st, target->path, error))
		return NULL;
	BOX_AUTO_FD int file = box_reopen(found, O_RDONLY);
	g_autoptr(GString) bytes = file < 0 ? NULL : box_read_all(file, MAX_TEXT);
	json_t *content = bytes ? json_stringn(bytes->str, bytes->len) : NULL;

	if (content)
		return json_pack("{ss so}", "path", target->path, "content", content);
	if (bytes)
		box_fail(error, BOX_BAD_ENCODING, NULL, "%s is not UTF-8 text", target->path);
	else if (errno == EFBIG)
		refuse_size(target->path, error);
	else
		box_fail_errno(error, "cannot read %s", target->path);
	return NULL;
}

/* A SKILL.md that does not load would take the skill out of the reach of the action that could mend it. */
static bool check_content(const struct target *target, const json_t *content, GError **error)
{
	if (!json_is_string(content))
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "content must be text");
	if (json_string_length(content) > MAX_TEXT)
		return refuse_size(target->path, error);
	if (g_ascii_strcasecmp(target->path, "SKILL.md") != 0)
		return true;
	g_autoptr(BoxSkill) skill = box_skill_parse(target->skill->path, target->path, json_string_value(content),
						    json_string_length(content), error);

	return skill != NULL;
}

static json_t *write_file(const struct target *target, GError **error)
{
	const json_t *content = json_object_get(target->data, "content");
	const struct box_change change = { .bytes = json_string_value(content), .length = json_string_length(content) };

	if (!box_config_require_enabled("changing skills", error) || !check_content(target, content, error) ||
	    !package_write(target->package, target->path, &change, error))
		return NULL;
	return json_pack("{ss sI}", "path", target->path, "bytes_written", (json_int_t)change.length);
}

json_t *action_list_files(const struct request *request, GError **error)
{
	return with_target(request, list_files, error);
}

json_t *action_read_file(const struct request *request, GError **error)
{
	return with_target(request, read_file, error);
}

json_t *action_write_file(const struct request *request, GError **error)
{
	g_auto(BoxQuotaHold) hold = { 0 };

	box_quota_hold_configured_store(&hold, request->tenant);
	return with_target(request, write_file, error);
}
