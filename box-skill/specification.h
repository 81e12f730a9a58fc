/* The rules of the Agent Skills specification, which loading is lenient about. */
#pragma once

#include "common/skills/front-matter.h"

/* Each adds a sentence to the array `faults` for every rule that is broken. */
void specification_check_name(const char *name, json_t *faults);
void specification_check(const struct box_front_matter *front, const char *directory_name, json_t *faults);
