/*
 * JSON that box only passes on, kept as its text. Parsed, it would take some thirty times the memory, and numbers would
 * lose digits. Such a value can be a member of others, but only verbatim_dump can write it.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

const char *verbatim_skip_space(const char *at, const char *end);

/* The end of the value that starts at `at`, or NULL if it is not JSON. It does not check for UTF-8. */
const char *verbatim_skip_value(const char *at, const char *end);

/* Turns each escape of half a surrogate pair into that of U+FFFD. */
void verbatim_mend_surrogates(char *text);

/* From an object or an array that verbatim_skip_value has passed. NULL unless it is UTF-8. */
json_t *verbatim_new(const char *at, const char *end);

/* Its text, on one line; or NULL for an ordinary value. */
const char *verbatim_text(const json_t *value);

/* Appends a value that has verbatim ones no more than `depth` levels down. */
void verbatim_dump(GString *text, const json_t *value, int depth);
