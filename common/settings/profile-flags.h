/* The part of profile.c that keeps the operator's own profiles, which give values to flags. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct box_own_profile {
	struct box_profile *profile;
	json_t *flags; /* {FLAG: {"value": ..., "source": ...}} */
};

/* The value that a profile gives a flag, named without its dashes; else, or for no profile, NULL. */
json_t *box_profile_flag(const struct box_profile *profile, const char *flag);

/* The operator's profile of that name, which starts as a copy of "default". NULL if the name is a built-in one's. */
struct box_own_profile *box_profile_own(const char *name);
const GSList *box_own_profiles(void);
void box_own_profiles_forget(void);
