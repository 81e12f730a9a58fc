/* Deleting that needs no free space. A failure sets errno. */
#pragma once

#include <stdbool.h>

bool erase_tree(int parent, const char *name);

/* Its SKILL.md goes last, so that what a killed process leaves can still be removed by name. */
bool erase_package(int parent, const char *name);
