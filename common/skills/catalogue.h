/* The skills as a model is told of them. */
#pragma once

#include <glib.h>

/* The <available_skills> block for an array of struct box_skill. Empty without any: it would only puzzle a model. */
GString *box_catalogue(const GPtrArray *skills);
