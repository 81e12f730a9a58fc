/*
 * Where skills come from. An origin is a JSON object, which records keep:
 *
 *   kind                   "directory", "archive", "url" or "github"
 *   location               an absolute path or a URL
 *   repository, ref, path  for GitHub; the last two are optional
 *   charset, sha256        from --archive-charset and --sha256
 */
#pragma once

#include "box-skill/install/stage.h"

typedef struct source {
	char *label; /* for messages */
	char *path;  /* of its files, unpacked if need be */
	int root;
	GPtrArray *skills;     /* by name; of several with one name, the one to prefer comes first */
	GPtrArray *submodules; /* their paths, if it is from GitHub */
	json_t *problems;      /* {path, error} for each that does not load */
	json_t *origin;        /* what to record: with the ref settled, and without a password */
} Source;

/* The origin that a SOURCE argument names. The last two may be NULL. */
json_t *source_parse(const char *text, const char *sha256, const char *charset, GError **error);

/* Downloads and unpacks into the stage, as far as is needed, and finds the skills. Once for each stage. */
struct source *source_open(struct stage *stage, const json_t *origin, GError **error);
void source_free(struct source *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)

/* Where one of its skills lies in it; "." is the source itself. */
const char *source_path_of(const struct source *source, const struct box_skill *skill);

/* Copies one of its skills into the stage, with the skill's name as the slot. */
bool source_stage(const struct source *source, const struct box_skill *skill, struct stage *stage, GError **error);

/* The origin to record for one of its skills: with "package", its path in the source. */
json_t *source_origin_of(const struct source *source, const struct box_skill *skill);
