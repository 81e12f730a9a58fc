/* Writing a SKILL.md. */
#pragma once

#include "common/base/error.h"

/*
 * The text of `original` (NULL for a new file) with some of the strings name, display_name, description and
 * instructions in `changes` put in. One that is absent or null stays as it was; a blank one of the first three is
 * removed. Other keys keep their values and, unless the YAML is very unusual, their text and comments. The result has
 * no BOM, and what loading had to mend is written mended, so that a strict reader takes it.
 */
char *skill_document_edit(const char *original, size_t length, const json_t *changes, GError **error);

/* The same as the `edit` of a struct box_change, whose `user` is the changes. */
GString *skill_document_change(const GString *old, void *changes, GError **error);
