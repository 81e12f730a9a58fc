/* The command line of an entry in a client's config, and what it says to `box mcp run`. */
#pragma once

#include "common/base/error.h"

/* The values are those of the config, and `form` is as in box-mcp/import/keys.h. The program comes first. */
json_t *words_of_entry(const json_t *form);

/* One of them, or "" if it is not text. */
const char *words_at(const json_t *words, size_t index);

/* Whether the first word is a program of that name. */
bool words_start_with(const json_t *words, const char *program);

/* The index of the word after `box mcp run`, or 0 if they do not start with that. */
size_t words_after_run(const json_t *words);

/* The index of the "--" or the program that ends box's flags, or the number of words. */
size_t words_separator(const json_t *words);

/* Whether those flags pass the variable on, as it is or as a secret. */
bool words_pass_variable(const json_t *words, const char *name);
