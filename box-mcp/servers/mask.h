/* Copies of text that is to be shown, with a server's secrets as ***. */
#pragma once

#include <jansson.h>

/* Hides the values of its variables. */
char *mask_secrets(const json_t *server, const char *line);

/* Also hides what looks like a secret, by itself or after the word `before`. */
char *mask_argument(const json_t *server, const char *before, const char *word);
