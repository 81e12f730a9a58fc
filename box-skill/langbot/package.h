/* The files of one package, named by relative paths. Symlinks are followed while they stay inside it. */
#pragma once

#include "common/skills/skill.h"
#include "common/workspace/change.h"

/* The package of an installed skill, as an O_PATH descriptor, or -1. */
int package_open(const struct box_skill *skill, GError **error);

/* An O_PATH descriptor of what `path` leads to, or -1. */
int package_find(int package, const char *path, struct stat *st, GError **error);

/* Changes a file wholly or not at all, making its parents. */
bool package_write(int package, const char *path, const struct box_change *change, GError **error);

/* Puts skill_document_edit's `changes` in the SKILL.md, which is left so that LangBot's own store can load it. */
bool package_edit(int package, json_t *changes, GError **error);
