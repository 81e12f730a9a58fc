/* The names in a workspace's .skills: a skill's own, and beside it that of the skill's Python environment. */
#pragma once

#include <glib.h>

#define BOX_ENVIRONMENT_PREFIX ".venv-" /* no skill's name has a dot */

/* The name of the skill that either belongs to. */
static inline const char *box_skill_of_place(const char *place)
{
	return g_str_has_prefix(place, BOX_ENVIRONMENT_PREFIX) ? place + sizeof(BOX_ENVIRONMENT_PREFIX) - 1 : place;
}
