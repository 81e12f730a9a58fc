/* Previewing and installing the skills in an uploaded archive. */
#include "box-skill/langbot/upload.h"

#include "box-skill/install/stage.h"
#include "box-skill/install/unpack.h"
#include "box-skill/langbot/folder.h"
#include "box-skill/langbot/package.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/front-matter.h"
#include "common/skills/store.h"

#include <fcntl.h>
#include <unistd.h>

static const struct box_tree_writer_limits upload_limits = { .bytes = 256 << 20, .entries = 20000, .depth = 64 };

struct candidate {
	char *source_path;       /* from the upload's root; "" for that itself */
	char *directory;         /* that it would get in the store */
	struct box_skill *skill; /* as if it were there, or NULL with `error` set */
	GError *error;
};

typedef struct upload {
	struct stage *stage;
	int root;
	GPtrArray *candidates;
} Upload;

static void candidate_free(void *pointer)
{
	struct candidate *candidate = pointer;

	g_free(candidate->source_path);
	g_free(candidate->directory);
	box_skill_free(candidate->skill);
	g_clear_error(&candidate->error);
	g_free(candidate);
}

static void upload_free(struct upload *upload)
{
	g_ptr_array_unref(upload->candidates);
	box_close_fd(&upload->root);
	g_clear_pointer(&upload->stage, stage_free);
	g_free(upload);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Upload, upload_free)

static char *trim(const char *text, const char *unwanted)
{
	const char *start = text + strspn(text, unwanted), *end = start + strlen(start);

	while (end > start && strchr(unwanted, end[-1]))
		end--;
	return g_strndup(start, end - start);
}

static char *clean_path(const char *path)
{
	g_autofree char *text = g_strdelimit(g_strstrip(g_strdup(path)), "\\", '/');

	return trim(text, "/");
}

static char *clean_name(const char *text)
{
	g_autoptr(GString) name = g_string_new(NULL);

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		g_string_append_unichar(name, g_unichar_isalnum(c) || c == '_' ? c : '-');
	}
	return trim(name->str, "-_");
}

static char *stem_of(const char *filename)
{
	const char *slash = strrchr(filename, '/');
	g_autofree char *name = g_strdup(slash ? slash + 1 : filename);
	char *extension = strrchr(name + strspn(name, "."), '.');

	if (extension)
		*extension = '\0';
	g_autofree char *stem = clean_name(name);

	return g_strdup(*stem ? stem : "uploaded-skill");
}

static char *directory_for(const char *stem, const char *source_path, const char *suffix)
{
	const char *slash = strrchr(source_path, '/'), *leaf = slash ? slash + 1 : source_path;
	GString *directory = g_string_new(stem);

	if (*leaf && !g_str_equal(leaf, stem))
		g_string_append_printf(directory, "-%s", leaf);
	if (*suffix)
		g_string_append_printf(directory, "-%s", suffix);
	return g_string_free(directory, FALSE);
}

static int unpack(const struct stage *stage, const char *path, GError **error)
{
	BOX_AUTO_FD int archive = open(path, O_RDONLY | O_CLOEXEC);

	if (archive < 0) {
		box_fail_errno(error, "cannot open %s", path);
		return -1;
	}
	BOX_AUTO_FD int root = stage_directory(stage, STAGE_UNPACKED, error);

	return root >= 0 && unpack_archive(archive, root, &upload_limits, NULL, error) ? g_steal_fd(&root) : -1;
}

/* An archive that holds one directory and nothing else stands for that directory. */
static int unwrap(int root)
{
	g_autoptr(GPtrArray) names = box_list_directory(root);

	for (guint i = names ? names->len : 0; i > 0; i--)
		if (box_skill_is_litter(names->pdata[i - 1]))
			g_ptr_array_remove_index_fast(names, i - 1);
	int only = names && names->len == 1 ? folder_open_beneath(root, names->pdata[0]) : -1;

	return only >= 0 ? only : folder_open_beneath(root, "");
}

static bool open_root(struct upload *upload, const struct request *request, GError **error)
{
	g_autofree char *given = request_text(request->data, "source_subdir", "", error);
	BOX_AUTO_FD int unpacked = given ? unpack(upload->stage, request->archive, error) : -1;

	if (unpacked < 0)
		return false;
	g_autofree char *subdirectory = clean_path(given);
	BOX_AUTO_FD int top = unwrap(unpacked);

	upload->root = folder_open_beneath(top, subdirectory);
	return upload->root >= 0 ||
	       box_fail(error, BOX_NOT_FOUND, NULL, "source_subdir \"%.1000s\" is not a directory in the archive",
			subdirectory);
}

static void add_candidate(struct upload *upload, const char *source_path, const char *stem, const char *suffix)
{
	struct candidate *candidate = g_new0(struct candidate, 1);
	BOX_AUTO_FD int package = folder_open_beneath(upload->root, source_path);

	candidate->source_path = g_strdup(source_path);
	candidate->directory = directory_for(stem, source_path, suffix);
	candidate->skill = box_skill_load(package, candidate->directory, &candidate->error);
	g_ptr_array_add(upload->candidates, candidate);
}

static bool find_candidates(struct upload *upload, const json_t *data, GError **error)
{
	g_autofree char *filename = request_text(data, "filename", "skill.zip", error);
	g_autofree char *given_suffix = filename ? request_text(data, "target_suffix", "upload", error) : NULL;
	g_autoptr(GPtrArray) paths =
		given_suffix ? folder_find_packages(upload->root, NULL, "the archive", error) : NULL;

	if (!paths)
		return false;
	g_autofree char *stem = stem_of(filename);
	g_autofree char *suffix = clean_name(given_suffix);

	for (guint i = 0; i < paths->len; i++)
		add_candidate(upload, paths->pdata[i], stem, suffix);
	return true;
}

static struct upload *upload_open(const struct request *request, GError **error)
{
	if (!request->archive) {
		box_fail(error, BOX_USAGE, NULL, "this action needs --archive");
		return NULL;
	}
	g_autoptr(Upload) upload = g_new(struct upload, 1);

	*upload = (struct upload){ stage_open(request->tenant, error), -1,
				   g_ptr_array_new_with_free_func(candidate_free) };
	if (!upload->stage)
		return NULL;
	upload->stage->tree.limits = upload_limits;
	return open_root(upload, request, error) && find_candidates(upload, request->data, error)
		       ? g_steal_pointer(&upload)
		       : NULL;
}

static bool require_loaded(const struct candidate *candidate, GError **error)
{
	if (!candidate->skill)
		g_propagate_error(error, g_error_copy(candidate->error));
	return candidate->skill != NULL;
}

/* One broken package does not hide the rest of a collection. */
static GPtrArray *loaded_candidates(const struct upload *upload, GError **error)
{
	g_autoptr(GPtrArray) loaded = g_ptr_array_new();

	for (guint i = 0; i < upload->candidates->len; i++) {
		struct candidate *candidate = upload->candidates->pdata[i];

		if (candidate->skill)
			g_ptr_array_add(loaded, candidate);
		else
			box_warn("%s", candidate->error->message);
	}
	return loaded->len > 0 || require_loaded(upload->candidates->pdata[0], error) ? g_steal_pointer(&loaded) : NULL;
}

json_t *action_preview(const struct request *request, GError **error)
{
	g_autoptr(Upload) upload = upload_open(request, error);
	g_autoptr(GPtrArray) loaded = upload ? loaded_candidates(upload, error) : NULL;

	if (!loaded)
		return NULL;
	json_t *skills = json_array();

	for (guint i = 0; i < loaded->len; i++) {
		const struct candidate *candidate = loaded->pdata[i];
		g_autofree char *root = g_build_filename(upload->stage->store_path, candidate->directory, NULL);
		json_t *skill = request_describe(candidate->skill);

		json_object_set_new(skill, "package_root", box_json_text(root));
		json_object_set_new(skill, "source_path", box_json_text(candidate->source_path));
		json_array_append_new(skills, skill);
	}
	return json_pack("{so}", "skills", skills);
}

/* `path` is what was asked for, or NULL for nothing. */
static bool refuse_choice(const struct upload *upload, const char *path, GError **error)
{
	g_autoptr(GString) hint = g_string_new("choose source_paths from");

	for (guint i = 0; i < upload->candidates->len; i++)
		g_string_append_printf(hint, "%s %s", i ? "," : "",
				       ((struct candidate *)upload->candidates->pdata[i])->source_path);
	if (path)
		return box_fail(error, BOX_NOT_FOUND, hint->str, "the archive has no skill at \"%.1000s\"", path);
	return box_fail(error, BOX_AMBIGUOUS_MATCH, hint->str, "the archive holds several skills");
}

static bool choose_path(const struct upload *upload, const char *given, GPtrArray *chosen, GError **error)
{
	g_autofree char *path = clean_path(given);

	for (guint i = 0; i < upload->candidates->len; i++) {
		struct candidate *candidate = upload->candidates->pdata[i];

		if (!g_str_equal(candidate->source_path, path))
			continue;
		if (!g_ptr_array_find(chosen, candidate, NULL))
			g_ptr_array_add(chosen, candidate);
		return require_loaded(candidate, error);
	}
	return refuse_choice(upload, path, error);
}

static GPtrArray *choose(const struct upload *upload, const json_t *data, GError **error)
{
	g_auto(GStrv) paths = box_json_to_strv(json_object_get(data, "source_paths"));
	g_autofree char *single = request_text(data, "source_path", "", error);
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();

	if (!single)
		return NULL;
	for (char **path = paths; *path; path++)
		if (!choose_path(upload, *path, chosen, error))
			return NULL;
	if (*single && !choose_path(upload, single, chosen, error))
		return NULL;
	if (chosen->len > 0)
		return g_steal_pointer(&chosen);
	g_autoptr(GPtrArray) loaded = loaded_candidates(upload, error);

	return loaded && (loaded->len == 1 || refuse_choice(upload, NULL, error)) ? g_steal_pointer(&loaded) : NULL;
}

/* Whether LangBot's own store, which forgives less than box, would load the package as the same skill. */
static bool loads_strictly(int package, const struct box_skill *skill)
{
	g_autoptr(GString) bytes = box_skill_read_entry(package, skill->path, skill->entry_file, NULL);
	g_autoptr(BoxFrontMatter) front = bytes ? box_front_matter_parse("", bytes->str, bytes->len, NULL) : NULL;

	return front && !front->bom && json_array_size(front->repairs) == 0 &&
	       g_str_equal(box_json_string(skill->front_matter, "name") ?: skill->path, skill->name) &&
	       (g_str_equal(skill->entry_file, "SKILL.md") || g_str_equal(skill->entry_file, "skill.md"));
}

static bool stage_candidate(const struct upload *upload, const struct candidate *candidate, GError **error)
{
	const struct box_skill *skill = candidate->skill;
	g_autoptr(BoxSkill) staged =
		stage_copy(upload->stage, upload->root, *candidate->source_path ? candidate->source_path : ".",
			   candidate->directory, error);

	if (!staged)
		return false;
	BOX_AUTO_FD int package = folder_open_beneath(upload->stage->directory, candidate->directory);
	json_auto_t *changes = json_pack("{ss}", "name", skill->name);

	if (!g_str_equal(skill->display_name, skill->name))
		json_object_set_new(changes, "display_name", box_json_text(skill->display_name));
	return loads_strictly(package, skill) || package_edit(package, changes, error);
}

static bool check_distinct(const GPtrArray *chosen, GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) directories = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; i < chosen->len; i++) {
		const struct candidate *candidate = chosen->pdata[i];

		if (!g_hash_table_add(names, candidate->skill->name))
			return box_fail(error, BOX_BAD_ARGUMENT, "choose one", "two of the skills are named %s",
					candidate->skill->name);
		if (!g_hash_table_add(directories, candidate->directory))
			return box_fail(error, BOX_BAD_ARGUMENT, "choose one",
					"two of the skills would get the directory %s", candidate->directory);
	}
	return true;
}

static bool check_vacant(struct stage *stage, const char *tenant, const GPtrArray *chosen, GError **error)
{
	g_autoptr(GPtrArray) installed = box_store_list(tenant, NULL, error);

	if (!installed)
		return false;
	for (guint i = 0; i < chosen->len; i++) {
		const struct candidate *candidate = chosen->pdata[i];
		const struct box_skill *other = box_skills_named(installed, candidate->skill->name);

		if (other)
			return box_fail(error, BOX_SKILL_EXISTS, NULL, "a skill named %s already exists", other->name);
		if (faccessat(stage->store, candidate->directory, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			return box_fail(error, BOX_SKILL_EXISTS, NULL, "the directory %s already exists in the store",
					candidate->directory);
	}
	return true;
}

/* All of them, or none. */
static bool commit(struct stage *stage, const GPtrArray *chosen, GError **error)
{
	struct candidate **all = (struct candidate **)chosen->pdata;

	for (guint i = 0; i < chosen->len; i++) {
		if (stage_commit(stage, all[i]->directory, all[i]->directory, false, NULL, error))
			continue;
		for (guint done = 0; done < i; done++)
			stage_remove(stage, all[done]->directory, NULL);
		return false;
	}
	return true;
}

static json_t *describe_installed(const struct stage *stage, const GPtrArray *chosen, GError **error)
{
	json_auto_t *skills = json_array();

	for (guint i = 0; i < chosen->len; i++) {
		const struct candidate *candidate = chosen->pdata[i];
		g_autofree char *path = g_build_filename(stage->store_path, candidate->directory, NULL);
		BOX_AUTO_FD int package = folder_open_beneath(stage->store, candidate->directory);
		g_autoptr(BoxSkill) skill = box_skill_load(package, path, error);

		if (!skill)
			return NULL;
		json_array_append_new(skills, request_describe(skill));
	}
	return json_pack("{sO}", "skills", skills);
}

json_t *action_install(const struct request *request, GError **error)
{
	g_autoptr(Upload) upload = upload_open(request, error);
	g_autoptr(GPtrArray) chosen = upload ? choose(upload, request->data, error) : NULL;

	if (!chosen || !check_distinct(chosen, error))
		return NULL;
	for (guint i = 0; i < chosen->len; i++)
		if (!stage_candidate(upload, chosen->pdata[i], error))
			return NULL;
	if (!stage_lock(upload->stage, error) || !check_vacant(upload->stage, request->tenant, chosen, error) ||
	    !commit(upload->stage, chosen, error))
		return NULL;
	return describe_installed(upload->stage, chosen, error);
}
