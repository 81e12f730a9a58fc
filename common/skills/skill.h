/* One skill: a directory with a SKILL.md, read leniently. */
#pragma once

#include "common/base/error.h"

#define BOX_SKILLS_TARGET "/workspace/.skills"

/* The specification's limits, in characters. */
enum {
	BOX_SKILL_MAX_NAME = 64,
	BOX_SKILL_MAX_DESCRIPTION = 1024,
};

typedef struct box_skill {
	char *name, *display_name, *description;
	char *instructions; /* the body, with LF line ends */
	char *path;         /* of the package, on the host */
	char *entry_file;   /* SKILL.md, as it is spelt there */
	bool python_project;
	gint64 created_at, updated_at; /* as g_get_real_time */
	json_t *front_matter;          /* an object */
	json_t *warnings;              /* an array of strings */
} BoxSkill;

/* The name of the SKILL.md in `directory`, in any letter case, or NULL if it is no package. */
char *box_skill_find_entry(int directory);

/*
 * Reads the package that is open as `directory`, following no symlink out of it. `path` is for the skill and for
 * messages, and its last part is the default name. An error is BOX_BAD_SKILL, and names the file and the cause.
 */
struct box_skill *box_skill_load(int directory, const char *path, GError **error);
struct box_skill *box_skill_load_entry(int directory, const char *path, const char *entry_file, GError **error);

/* The same from a SKILL.md's bytes, which leaves the times and python_project unset. */
struct box_skill *box_skill_parse(const char *path, const char *entry_file, const char *bytes, size_t length,
				  GError **error);

/* The bytes of a package's SKILL.md, read with the same care. */
GString *box_skill_read_entry(int directory, const char *path, const char *entry_file, GError **error);

void box_skill_free(struct box_skill *skill);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxSkill, box_skill_free)

/* Whether the package has one of the files that can name Python requirements. */
bool box_skill_has_python_manifest(int directory);

/* Whether a name can be loaded, and so is safe as one part of a path. */
bool box_skill_check_name(const char *name, GError **error);

/* {name, display_name, description, path, entry_file, python_project, created_at, updated_at, warnings} */
json_t *box_skill_to_json(const struct box_skill *skill);
void box_skill_append_json(GString *json, const struct box_skill *skill);

/* Whether a file or directory of this name is what an editor, a tool or an operating system leaves behind. */
bool box_skill_is_litter(const char *name);

/* The package's files, without litter, as sorted relative paths: at most `limit`, and *cut says if there are more. */
GPtrArray *box_skill_list_files(const struct box_skill *skill, guint limit, bool *cut);
