/* The header WWW-Authenticate (RFC 9110, 11.6.1). */
#pragma once

#include <glib.h>

/* The parameters of the first challenge of that scheme, by their names in lower case; or NULL if there is none. */
GHashTable *challenge_find(const char *header, const char *scheme);
