/*
 * Which workspace a model registered a skill from: the store's .box/registered/NAME holds {version, package,
 * workspace}. Each is known by its directory, not its path, so a workspace that is moved keeps its skills, one that is
 * made again does not, and a skill that is installed over a registered one is nobody's.
 */
#pragma once

#include "common/skills/skill.h"
#include "common/spec/spec.h"

#define BOX_REGISTRATIONS ".box/registered" /* beside the store's other private files */

/* What that file holds for a package, which may yet be renamed. NULL, with errno, if a directory is not there. */
char *box_registration_text(const char *package, const char *workspace);

/* Whether the file tools may change the package at that path, once it is activated. */
bool box_may_edit_skill(const struct box_spec *spec, const char *package);

/* Whether a registered skill has since given itself another name. */
bool box_skill_is_renamed(const struct box_skill *skill);
