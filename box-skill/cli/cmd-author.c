/* box skill new and validate: for someone who writes a skill. */
#include "box-skill/cli/commands.h"
#include "box-skill/document.h"
#include "box-skill/specification.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/skills/skill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static char *description;

static char *skeleton_of(const char *name, GError **error)
{
	g_autofree char *body = g_strdup_printf(
		"# %s\n\n"
		"Write here the steps that an agent should follow.\n\n"
		"Put programs in `scripts/` and long reference material in `references/`, and name each file here.\n",
		name);
	json_auto_t *fields =
		json_pack("{so so so}", "name", box_json_text(name), "instructions", box_json_text(body), "description",
			  box_json_text(description ? description
						    : "Say what this skill does, and when an agent should use it."));

	return skill_document_edit(NULL, 0, fields, error);
}

static bool refuse_skeleton(const char *name, const json_t *faults, GError **error)
{
	g_autofree char *causes = box_json_join(faults, "; ");

	return box_fail(error, BOX_BAD_SKILL, "a name looks like pdf-tools", "cannot make the skill \"%.200s\": %s",
			name, causes);
}

static bool write_skeleton(const char *name, const char *text, GError **error)
{
	g_autofree char *file = g_build_filename(name, "SKILL.md", NULL);

	if (mkdir(name, 0777) < 0) {
		if (errno == EEXIST)
			return box_fail(error, BOX_FAILED, "choose another name", "%s already exists", name);
		return box_fail_errno(error, "cannot make the directory %s", name);
	}
	BOX_AUTO_FD int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd >= 0 && box_write_all(fd, text, strlen(text)))
		return true;
	box_fail_errno(error, "cannot write %s", file);
	unlink(file);
	rmdir(name);
	return false;
}

static bool make_skill(const char *name, GError **error)
{
	json_auto_t *faults = json_array();

	specification_check_name(name, faults);
	if (json_array_size(faults) > 0)
		return refuse_skeleton(name, faults, error);
	g_autofree char *text = box_skill_check_name(name, error) ? skeleton_of(name, error) : NULL;
	g_autoptr(BoxFrontMatter) front = text ? box_front_matter_parse(name, text, strlen(text), error) : NULL;

	if (!front)
		return false;
	specification_check(front, name, faults);
	return json_array_size(faults) > 0 ? refuse_skeleton(name, faults, error) : write_skeleton(name, text, error);
}

static int run_new(const struct box_flags *flags, char **arguments, GError **error)
{
	if (!box_config_require_enabled("making skills", error) || !make_skill(arguments[0], error))
		return 0;
	g_autofree char *path = g_canonicalize_filename(arguments[0], NULL);
	g_autofree char *shown = box_printable_line(path);

	if (flags->json)
		box_json_print_new(
			json_pack("{sb ss so}", "ok", true, "name", arguments[0], "path", box_json_text(path)));
	else
		puts(shown);
	return 0;
}

/* People name the SKILL.md as readily as its directory. */
static char *package_path(const char *argument)
{
	char *path = g_canonicalize_filename(argument, NULL);
	char *leaf = strrchr(path, '/');

	if (leaf != path && g_ascii_strcasecmp(leaf, "/SKILL.md") == 0 && !g_file_test(path, G_FILE_TEST_IS_DIR))
		*leaf = '\0';
	return path;
}

/* Fails if there is no front matter to check. */
static bool find_faults(const char *path, json_t *faults, GError **error)
{
	BOX_AUTO_FD int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0)
		return box_fail_errno(error, "cannot open the skill %s", path);
	g_autofree char *entry_file = box_skill_find_entry(directory);

	if (!entry_file)
		return box_fail(error, BOX_BAD_SKILL, "name one skill's own directory", "%s has no SKILL.md", path);
	g_autofree char *file = g_build_filename(path, entry_file, NULL);
	g_autofree char *directory_name = g_path_get_basename(path);
	g_autoptr(GString) bytes = box_skill_read_entry(directory, path, entry_file, error);
	g_autoptr(BoxFrontMatter) front = bytes ? box_front_matter_parse(file, bytes->str, bytes->len, error) : NULL;

	if (!front)
		return false;
	if (!g_str_equal(entry_file, "SKILL.md") && !g_str_equal(entry_file, "skill.md"))
		json_array_append_new(faults, json_sprintf("%s must be named SKILL.md", entry_file));
	if (front->bom)
		box_warn("%s starts with a byte order mark, which some other readers of skills refuse", file);
	specification_check(front, directory_name, faults);
	return true;
}

static int report_faults(const char *path, json_t *faults, bool as_json)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *causes = box_json_join(faults, "; ");

	box_fail(&error, BOX_BAD_SKILL, NULL, "%s breaks the Agent Skills specification: %s", path, causes);
	if (!as_json) {
		box_print_error(error);
		return BOX_EXIT_FAILURE;
	}
	json_t *failure = box_error_to_json(error);

	json_object_set(failure, "errors", faults);
	box_json_print_new(failure);
	return BOX_EXIT_FAILURE;
}

static int run_validate(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autofree char *path = package_path(arguments[0]);
	g_autofree char *shown = box_printable_line(path);
	json_auto_t *faults = json_array();

	if (!find_faults(path, faults, error))
		return 0;
	if (json_array_size(faults) > 0)
		return report_faults(path, faults, flags->json);
	if (flags->json)
		box_json_print_new(json_pack("{sb so}", "ok", true, "path", box_json_text(path)));
	else
		printf("%s is a valid skill\n", shown);
	return 0;
}

static const GOptionEntry new_options[] = {
	BOX_VALUE("description", 0, &description, "TEXT", "what the skill does, and when to use it"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command skill_new_command = {
	.name = "skill new",
	.arguments = "NAME",
	.summary = "Start a skill in a new directory, ./NAME",
	.options = { new_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_new,
};

const struct box_command skill_validate_command = {
	.name = "skill validate",
	.arguments = "DIR",
	.summary = "Check a skill strictly against the Agent Skills specification",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_validate,
};
