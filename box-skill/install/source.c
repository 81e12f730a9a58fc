#include "box-skill/install/source.h"

#include "box-skill/helper.h"
#include "box-skill/install/digest.h"
#include "box-skill/install/github.h"
#include "box-skill/install/unpack.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARCHIVE_SUFFIX "(?i)\\.(zip|skill|tar|tgz|tar\\.\\w+)$"

/* A small archive gets a lower limit, so that a bomb is refused before it has filled much. */
enum {
	MAX_RATIO = 200,
	ALWAYS_ALLOWED_BYTES = 256 << 20
};

static json_t *new_origin(const char *kind, const char *location)
{
	return json_pack("{ss so}", "kind", kind, "location", box_json_text(location));
}

static json_t *parse_local(const char *text, GError **error)
{
	g_autofree char *name = g_path_get_basename(text);
	g_autofree char *named = g_ascii_strcasecmp(name, "SKILL.md") == 0 ? g_path_get_dirname(text) : g_strdup(text);
	g_autofree char *path = realpath(named, NULL);

	if (!path && errno == ENOENT && access(named, F_OK) == 0)
		box_fail(error, BOX_NOT_A_FILE, "save the archive to a file first", "%s is a pipe, or has no name",
			 text);
	else if (!path)
		box_fail_errno(error, "cannot open %s", text);
	else if (!g_utf8_validate(path, -1, NULL))
		box_fail(error, BOX_BAD_ENCODING, "rename it", "the path %s cannot be recorded: it is not UTF-8", path);
	else
		return new_origin(g_file_test(path, G_FILE_TEST_IS_DIR) ? "directory" : "archive", path);
	return NULL;
}

/* A mistyped path must not install a stranger's repository. */
static bool looks_local(const char *text)
{
	g_autofree char *first = g_strndup(text, strcspn(text, "/"));

	return access(first, F_OK) == 0 || g_regex_match_simple(ARCHIVE_SUFFIX, text, G_REGEX_RAW, 0);
}

static json_t *parse_place(const char *text, bool pinned, GError **error)
{
	const char *scheme = strstr(text, "://") ? g_uri_peek_scheme(text) : NULL;
	json_t *origin = NULL;

	if (scheme && !g_str_equal(scheme, "http") && !g_str_equal(scheme, "https")) {
		box_fail(error, BOX_USAGE, "give a path, an http(s) URL or owner/repo", "cannot install from %s://",
			 scheme);
		return NULL;
	}
	if (!scheme && access(text, F_OK) == 0)
		return parse_local(text, error);
	/* A digest is of the very file that the URL names. */
	if (!(scheme && pinned && g_regex_match_simple(ARCHIVE_SUFFIX, text, G_REGEX_RAW, 0)))
		origin = github_parse_url(text);
	if (!origin && scheme)
		return new_origin("url", text);
	if (!origin && !looks_local(text))
		origin = github_parse_short(text);
	return origin ? origin : parse_local(text, error);
}

json_t *source_parse(const char *text, const char *sha256, const char *charset, GError **error)
{
	if (sha256 && !g_regex_match_simple("^[[:xdigit:]]{64}$", sha256, G_REGEX_RAW, 0)) {
		box_fail(error, BOX_USAGE, NULL, "--sha256 takes 64 hexadecimal digits, not \"%s\"", sha256);
		return NULL;
	}
	json_t *origin = parse_place(text, sha256, error);

	if (origin && sha256)
		json_object_set_new(origin, "sha256", json_string(sha256));
	if (origin && charset)
		json_object_set_new(origin, "charset", box_json_text(charset));
	return origin;
}

static char *replace(const char *pattern, const char *text, const char *replacement)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);

	return g_regex_replace(regex, text, -1, 0, replacement, 0, NULL);
}

static bool is_kind(const json_t *origin, const char *kind)
{
	return g_strcmp0(box_json_string(origin, "kind"), kind) == 0;
}

static int open_archive(struct stage *stage, json_t *origin, const char *location, GError **error)
{
	bool local = is_kind(origin, "archive");
	BOX_AUTO_FD int file =
		local ? open(location, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
		      : openat(stage->directory, STAGE_DOWNLOAD, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool ready;

	if (file < 0)
		ready = box_fail_errno(error, "cannot %s", local ? "open it" : "save the download");
	else if (is_kind(origin, "github"))
		ready = github_download(origin, file, error);
	else
		ready = local || helper_download(location, file, error);
	unlinkat(stage->directory, STAGE_DOWNLOAD, 0);
	return ready ? g_steal_fd(&file) : -1;
}

static bool check_digest(int archive, const char *expected, GError **error)
{
	g_autofree char *actual = digest_file(archive);

	if (!actual)
		return box_fail_errno(error, "cannot read it");
	return g_ascii_strcasecmp(actual, expected) == 0 ||
	       box_fail(error, BOX_CHECKSUM_MISMATCH, "if you trust this file, give its digest as --sha256",
			"its SHA-256 is %s, but --sha256 was %s", actual, expected);
}

static bool unpack(const struct stage *stage, const json_t *origin, int archive, const char *into, GError **error)
{
	const char *sha256 = box_json_string(origin, "sha256");
	struct stat st;

	if (fstat(archive, &st) < 0 || !S_ISREG(st.st_mode))
		return box_fail(error, BOX_NOT_A_FILE, NULL, "this is neither a directory nor a regular file");
	if (sha256 && !check_digest(archive, sha256, error))
		return false;
	struct box_tree_writer_limits limits = stage_limits;

	limits.bytes = CLAMP((guint64)st.st_size * MAX_RATIO, ALWAYS_ALLOWED_BYTES, limits.bytes);
	BOX_AUTO_FD int root = stage_directory(stage, into, error);

	return root >= 0 && unpack_archive(archive, root, &limits, box_json_string(origin, "charset"), error);
}

/* GitHub wraps a repository in a directory named after the commit. */
static bool unwrap(const struct stage *stage, const char *wrapper, const char *into, GError **error)
{
	BOX_AUTO_FD int outer = openat(stage->directory, wrapper, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_autoptr(GPtrArray) names = box_list_directory(outer);
	struct stat st;

	if (!names || names->len != 1 || fstatat(outer, names->pdata[0], &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISDIR(st.st_mode))
		return box_fail(error, BOX_BAD_ARCHIVE, NULL, "the archive is not one directory, as GitHub's are");
	return renameat(outer, names->pdata[0], stage->directory, into) == 0 ||
	       box_fail_errno(error, "cannot unpack the archive");
}

/* Returns where the files are. That is named after the source, since a skill's name defaults to its directory's. */
static char *obtain(struct stage *stage, struct source *source, const char *location, GError **error)
{
	if (is_kind(source->origin, "directory")) {
		if (!box_json_string(source->origin, "sha256"))
			return g_strdup(location);
		box_fail(error, BOX_USAGE, NULL, "--sha256 is for an archive, and this is a directory");
		return NULL;
	}
	g_autofree char *stem = replace("^.*/\\.*|" ARCHIVE_SUFFIX, source->label, "");
	g_autofree char *into = g_build_filename(STAGE_UNPACKED, *stem ? stem : "skill", NULL);
	bool wrapped = is_kind(source->origin, "github");
	const char *target = wrapped ? STAGE_UNPACKED "/.wrapper" : into;
	BOX_AUTO_FD int archive = open_archive(stage, source->origin, location, error);

	if (archive < 0 || !unpack(stage, source->origin, archive, target, error) ||
	    (wrapped && !unwrap(stage, target, into, error)))
		return NULL;
	return g_build_filename(stage->path, into, NULL);
}

const char *source_path_of(const struct source *source, const struct box_skill *skill)
{
	const char *path = box_path_beneath(skill->path, source->path);

	return path && *path ? path : ".";
}

/* Collections repeat their skills in hidden folders for particular agents, and deep inside plug-ins. */
static int remoteness(const char *path)
{
	int distance = *path == '.' || strstr(path, "/.") ? PATH_MAX : 0;

	for (; *path; path++)
		distance += *path == '/';
	return distance;
}

static int compare_skills(const void *a, const void *b, void *source)
{
	const struct box_skill *one = *(struct box_skill *const *)a, *other = *(struct box_skill *const *)b;
	const char *path = source_path_of(source, one), *other_path = source_path_of(source, other);

	return strcmp(one->name, other->name) ?: remoteness(path) - remoteness(other_path) ?: strcmp(path, other_path);
}

/* The stage's path means nothing to the user. */
static void relabel_problems(const struct source *source)
{
	json_t *problem, *value;
	const char *key;
	size_t i;

	json_array_foreach (source->problems, i, problem) {
		json_object_foreach (problem, key, value) {
			g_autoptr(GString) text = g_string_new(json_string_value(value));

			g_string_replace(text, source->path, source->label, 0);
			json_string_set(value, text->str);
		}
	}
}

static gboolean holds_path(const void *skill, const void *path)
{
	return box_path_beneath(path, ((const struct box_skill *)skill)->path) != NULL;
}

/* One outside every skill may be a skill itself. */
static void note_submodules(struct source *source, const char *start)
{
	source->submodules = github_list_submodules(source->root);
	for (guint i = 0; i < source->submodules->len; i++) {
		g_autofree char *path = g_build_filename(source->path, source->submodules->pdata[i], NULL);
		g_autofree char *problem = g_strconcat(path, " is a submodule: install from its own repository", NULL);

		if (box_path_beneath(path, start) &&
		    !g_ptr_array_find_with_equal_func(source->skills, path, holds_path, NULL))
			json_array_append_new(source->problems, json_pack("{so so}", "path", box_json_text(path),
									  "error", box_json_text(problem)));
	}
}

static bool discover(struct source *source, GError **error)
{
	const char *path = box_json_string(source->origin, "path");
	g_autofree char *start = g_canonicalize_filename(path ? path : ".", source->path);

	source->root = open(source->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (source->root < 0)
		return box_fail_errno(error, "cannot open it");
	const char *inner = box_path_beneath(start, source->path);
	BOX_AUTO_FD int inside =
		inner ? box_openat2(source->root, *inner ? inner : ".", O_PATH | O_DIRECTORY, 0, RESOLVE_BENEATH) : -1;

	if (inside < 0)
		return box_fail(error, BOX_NOT_FOUND, NULL, "there is no directory %s in it", path ? path : ".");
	source->skills = box_skills_discover(start, source->problems, error);
	if (!source->skills)
		return false;
	g_ptr_array_sort_with_data(source->skills, compare_skills, source);
	if (is_kind(source->origin, "github"))
		note_submodules(source, start);
	relabel_problems(source);
	return true;
}

struct source *source_open(struct stage *stage, const json_t *origin, GError **error)
{
	g_autoptr(Source) source = g_new0(struct source, 1);
	const char *location = box_json_string(origin, "location") ?: "";
	g_autofree char *public = replace("^(\\w+://)[^/?#]*@", location, "\\1");

	source->root = -1;
	source->problems = json_array();
	source->origin = json_deep_copy(origin);
	json_object_set_new(source->origin, "location", json_string(public));
	source->label = is_kind(origin, "url") ? g_strndup(public, strcspn(public, "?#")) : g_strdup(public);
	if (is_kind(origin, "github"))
		stage->lfs_repository = g_strdup(box_json_string(origin, "repository"));
	source->path = obtain(stage, source, location, error);
	if (source->path && discover(source, error))
		return g_steal_pointer(&source);
	g_prefix_error(error, "%s: ", source->label);
	return NULL;
}

void source_free(struct source *source)
{
	g_free(source->label);
	g_free(source->path);
	box_close_fd(&source->root);
	g_clear_pointer(&source->skills, g_ptr_array_unref);
	g_clear_pointer(&source->submodules, g_ptr_array_unref);
	json_decref(source->problems);
	json_decref(source->origin);
	g_free(source);
}

static bool refuse_submodules(const struct source *source, const struct box_skill *skill, GError **error)
{
	for (guint i = 0; source->submodules && i < source->submodules->len; i++) {
		const char *submodule = source->submodules->pdata[i];
		g_autofree char *path = g_build_filename(source->path, submodule, NULL);

		if (holds_path(skill, path))
			return box_fail(
				error, BOX_BAD_SKILL, "install from a clone made with `git clone --recurse-submodules`",
				"%s needs the submodule %s, which GitHub's archives leave out", skill->name, submodule);
	}
	return true;
}

bool source_stage(const struct source *source, const struct box_skill *skill, struct stage *stage, GError **error)
{
	if (!refuse_submodules(source, skill, error))
		return false;
	g_autoptr(BoxSkill) copy = stage_copy(stage, source->root, source_path_of(source, skill), skill->name, error);

	return copy && (g_str_equal(copy->name, skill->name) ||
			box_fail(error, BOX_BUSY, "try again", "%s changed while it was copied", skill->name));
}

json_t *source_origin_of(const struct source *source, const struct box_skill *skill)
{
	json_t *origin = json_deep_copy(source->origin);

	json_object_set_new(origin, "package", box_json_text(source_path_of(source, skill)));
	return origin;
}
