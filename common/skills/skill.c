#include "common/skills/skill.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/front-matter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usual_entry[] = "SKILL.md";

static bool has_type(int directory, const char *name, mode_t type)
{
	struct stat st;

	return fstatat(directory, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && (st.st_mode & S_IFMT) == type;
}

char *box_skill_find_entry(int directory)
{
	struct stat st;

	if (fstatat(directory, usual_entry, &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(st.st_mode))
		return g_strdup(usual_entry);
	g_autoptr(GPtrArray) names = box_list_directory(directory);
	const char *entry = NULL;

	/* The last in byte order, which is skill.md if there is one. */
	for (guint i = 0; names && i < names->len; i++)
		if (g_ascii_strcasecmp(names->pdata[i], usual_entry) == 0 && g_strcmp0(names->pdata[i], entry) > 0 &&
		    !has_type(directory, names->pdata[i], S_IFDIR))
			entry = names->pdata[i];
	return g_strdup(entry);
}

static bool is_name(const char *name)
{
	bool has_letter = false;

	if (strlen(name) > NAME_MAX || !g_utf8_validate(name, -1, NULL) || g_utf8_strlen(name, -1) > BOX_SKILL_MAX_NAME)
		return false;
	for (; *name; name = g_utf8_next_char(name)) {
		if (g_unichar_isalnum(g_utf8_get_char(name)))
			has_letter = true;
		else if (*name != '-' && *name != '_')
			return false;
	}
	return has_letter;
}

bool box_skill_check_name(const char *name, GError **error)
{
	return is_name(name) || box_fail(error, BOX_BAD_SKILL, "use 1 to 64 letters, digits, - and _",
					 "\"%.200s\" cannot be a skill's name", name);
}

static G_GNUC_PRINTF(2, 3) void warn(struct box_skill *skill, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	json_array_append_new(skill->warnings, box_json_text(text));
}

/* Trimmed, and "" if there is none. */
static char *text_field(struct box_skill *skill, const char *key)
{
	const json_t *value = json_object_get(skill->front_matter, key);

	if (json_is_array(value) || json_is_object(value))
		warn(skill, "%s is not text, and is ignored", key);
	return g_strstrip(g_strdup(json_is_string(value) ? json_string_value(value) : ""));
}

/* "PDF Tools v1.2" gives pdf-tools-v1-2. */
static char *slug_of(const char *title)
{
	g_autofree char *text = g_utf8_make_valid(title, -1);
	GString *slug = g_string_new(NULL);
	bool in_gap = false;

	for (const char *p = text; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);

		if (g_unichar_isalnum(c))
			g_string_append_unichar(g_string_append(slug, in_gap && slug->len ? "-" : ""),
						g_unichar_tolower(c));
		in_gap = !g_unichar_isalnum(c);
	}
	return g_string_free(slug, FALSE);
}

static bool choose_name(struct box_skill *skill, const char *written, const char *file, GError **error)
{
	g_autofree char *directory = g_path_get_basename(skill->path);

	if (is_name(written)) {
		skill->name = g_strdup(written);
		if (!g_str_equal(written, directory))
			warn(skill, "the name %s differs from the directory's, %s", written, directory);
		return true;
	}
	skill->name = is_name(directory) ? g_strdup(directory) : slug_of(*written ? written : directory);
	if (!is_name(skill->name))
		return box_fail(error, BOX_BAD_SKILL, "give it a name of 1 to 64 letters, digits, - and _",
				"%s: neither \"%.200s\" nor the directory's name can be a skill's name", file, written);
	if (*written)
		warn(skill, "\"%.200s\" is not a name of 1 to 64 letters, digits, - and _; using %s", written,
		     skill->name);
	else
		warn(skill, "there is no name; using %s", skill->name);
	return true;
}

struct box_skill *box_skill_parse(const char *path, const char *entry_file, const char *bytes, size_t length,
				  GError **error)
{
	g_autofree char *file = g_build_filename(path, entry_file, NULL);
	g_autoptr(BoxFrontMatter) front = box_front_matter_parse(file, bytes, length, error);

	if (!front)
		return NULL;
	g_autoptr(BoxSkill) skill = g_new0(struct box_skill, 1);

	skill->path = g_strdup(path);
	skill->entry_file = g_strdup(entry_file);
	skill->instructions = g_steal_pointer(&front->body);
	skill->warnings = g_steal_pointer(&front->repairs);
	skill->front_matter = box_yaml_to_json(front->mapping);
	g_autofree char *name = text_field(skill, "name");
	g_autofree char *display_name = text_field(skill, "display_name");

	if (!choose_name(skill, name, file, error))
		return NULL;
	skill->display_name = g_strdup(*display_name ? display_name : *name ? name : skill->name);
	skill->description = text_field(skill, "description");
	if (!*skill->description)
		warn(skill, "there is no description, so an agent cannot tell when to use it");
	if (front->description_has_comment)
		warn(skill,
		     "the description ends at a #, which starts a comment; if that is text, put it all in quotes");
	if (strlen(skill->description) > BOX_SKILL_MAX_DESCRIPTION &&
	    g_utf8_strlen(skill->description, -1) > BOX_SKILL_MAX_DESCRIPTION)
		warn(skill, "the description is longer than %d characters", BOX_SKILL_MAX_DESCRIPTION);
	return g_steal_pointer(&skill);
}

/* One read is enough for a file that is as long as fstat said, and a large store makes that worth while. */
static GString *read_sized(int fd, off_t size)
{
	if (size <= BOX_SKILL_MAX_BYTES) {
		GString *bytes = g_string_set_size(g_string_sized_new(size + 1), size);

		/* The byte too many, should the file have grown, lands on the terminator. */
		if (pread(fd, bytes->str, size + 1, 0) == size)
			return bytes;
		g_string_free(bytes, TRUE);
	}
	return box_read_all(fd, BOX_SKILL_MAX_BYTES);
}

static GString *read_entry(int directory, const char *path, const char *entry_file, struct stat *st, GError **error)
{
	/* A FIFO must not hang the open. */
	BOX_AUTO_FD int fd = box_openat2(directory, entry_file, O_RDONLY | O_NOCTTY | O_NONBLOCK, 0,
					 RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	bool opened = fd >= 0 && fstat(fd, st) == 0;
	GString *bytes = opened && S_ISREG(st->st_mode) ? read_sized(fd, st->st_size) : NULL;

	if (bytes)
		return bytes;
	if (opened && !S_ISREG(st->st_mode))
		box_fail(error, BOX_BAD_SKILL, NULL, "%s/%s is not a regular file", path, entry_file);
	else if (errno == EXDEV)
		box_fail(error, BOX_BAD_SKILL, "put a copy of the file in its place",
			 "%s/%s is a symlink that leads outside the skill", path, entry_file);
	else if (errno == EFBIG)
		box_fail(error, BOX_BAD_SKILL, "move the detail into files beside it", "%s/%s is larger than 1 MiB",
			 path, entry_file);
	else
		box_fail(error, BOX_BAD_SKILL, NULL, "cannot read %s/%s: %s", path, entry_file, g_strerror(errno));
	return NULL;
}

GString *box_skill_read_entry(int directory, const char *path, const char *entry_file, GError **error)
{
	struct stat st;

	return read_entry(directory, path, entry_file, &st, error);
}

bool box_skill_has_python_manifest(int directory)
{
	static const char *const manifests[] = { "requirements.txt", "pyproject.toml", "setup.py", "setup.cfg" };
	struct stat st;

	for (size_t i = 0; i < G_N_ELEMENTS(manifests); i++)
		if (fstatat(directory, manifests[i], &st, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(st.st_mode))
			return true;
	return false;
}

/* A file system may hold any time at all, and a timestamp has four digits for the year. */
static gint64 microseconds(struct timespec time)
{
	return CLAMP(time.tv_sec, 0, 253402300799) * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

struct box_skill *box_skill_load_entry(int directory, const char *path, const char *entry_file, GError **error)
{
	struct stat st;
	g_autoptr(GString) bytes = read_entry(directory, path, entry_file, &st, error);
	struct box_skill *skill = bytes ? box_skill_parse(path, entry_file, bytes->str, bytes->len, error) : NULL;

	if (skill) {
		skill->python_project =
			box_skill_has_python_manifest(directory) || has_type(directory, ".venv", S_IFDIR);
		skill->created_at = microseconds(st.st_ctim);
		skill->updated_at = microseconds(st.st_mtim);
	}
	return skill;
}

struct box_skill *box_skill_load(int directory, const char *path, GError **error)
{
	g_autofree char *entry_file = box_skill_find_entry(directory);

	if (entry_file)
		return box_skill_load_entry(directory, path, entry_file, error);
	box_fail(error, BOX_BAD_SKILL, "a skill is a directory with a SKILL.md", "%s has no SKILL.md", path);
	return NULL;
}

void box_skill_free(struct box_skill *skill)
{
	if (!skill)
		return;
	g_free(skill->name);
	g_free(skill->display_name);
	g_free(skill->description);
	g_free(skill->instructions);
	g_free(skill->path);
	g_free(skill->entry_file);
	json_decref(skill->front_matter);
	json_decref(skill->warnings);
	g_free(skill);
}

static void append_member(GString *json, const char *key, const char *text)
{
	const char *end = text;

	g_string_append(json, key);
	while ((guchar)*end >= ' ' && *end != '"' && *end != '\\')
		end++;
	if (!*end && g_utf8_validate(text, -1, NULL)) {
		g_string_append_c(g_string_append(g_string_append_c(json, '"'), text), '"');
		return;
	}
	json_auto_t *string = box_json_text(text);
	g_autofree char *escaped = box_json_dump(string);

	g_string_append(json, escaped);
}

/* Building an object for jansson to write took a third of a listing's instructions. It gets only what needs escapes. */
void box_skill_append_json(GString *json, const struct box_skill *skill)
{
	g_autofree char *created_at = box_timestamp(skill->created_at);
	g_autofree char *updated_at =
		skill->updated_at == skill->created_at ? g_strdup(created_at) : box_timestamp(skill->updated_at);
	g_autofree char *warnings = box_json_dump(skill->warnings);

	append_member(json, "{\"name\":", skill->name);
	append_member(json, ",\"display_name\":", skill->display_name);
	append_member(json, ",\"description\":", skill->description);
	append_member(json, ",\"path\":", skill->path);
	append_member(json, ",\"entry_file\":", skill->entry_file);
	g_string_append_printf(json,
			       ",\"python_project\":%s,\"created_at\":\"%s\",\"updated_at\":\"%s\",\"warnings\":%s}",
			       skill->python_project ? "true" : "false", created_at, updated_at, warnings);
}

json_t *box_skill_to_json(const struct box_skill *skill)
{
	g_autoptr(GString) json = g_string_new(NULL);

	box_skill_append_json(json, skill);
	return json_loads(json->str, 0, NULL);
}

bool box_skill_is_litter(const char *name)
{
	static const char *const litter[] = { ".git",        ".hg",         ".svn",          "__MACOSX",
					      ".DS_Store",   "Thumbs.db",   "desktop.ini",   "__pycache__",
					      ".mypy_cache", ".ruff_cache", ".pytest_cache", NULL };

	return g_strv_contains(litter, name) || g_str_has_prefix(name, "._");
}

/* Returns false once `files` is full and there is another. */
static bool list_level(int package, const char *prefix, GQueue *pending, GPtrArray *files, guint limit)
{
	BOX_AUTO_FD int directory =
		box_openat2(package, *prefix ? prefix : ".", O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	if (!names)
		return true;
	g_ptr_array_sort(names, box_compare_strings);
	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];

		if (box_skill_is_litter(name))
			continue;
		if (has_type(directory, name, S_IFDIR))
			g_queue_push_tail(pending, g_strconcat(prefix, name, "/", NULL));
		else if (files->len == limit)
			return false;
		else
			g_ptr_array_add(files, g_strconcat(prefix, name, NULL));
	}
	return true;
}

/* Breadth first, so that a cut list keeps the files near the top. */
GPtrArray *box_skill_list_files(const struct box_skill *skill, guint limit, bool *cut)
{
	BOX_AUTO_FD int package = open(skill->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
	GQueue pending = G_QUEUE_INIT;

	*cut = false;
	g_queue_push_tail(&pending, g_strdup(""));
	while (!*cut && pending.length > 0) {
		g_autofree char *prefix = g_queue_pop_head(&pending);

		*cut = !list_level(package, prefix, &pending, files, limit);
	}
	g_queue_clear_full(&pending, g_free);
	g_ptr_array_sort(files, box_compare_strings);
	return files;
}
