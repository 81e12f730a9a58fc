/* Small conveniences over jansson. Use json_auto_t to release a value with its scope. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A JSON string from any bytes: invalid UTF-8 becomes U+FFFD. NULL gives null. */
json_t *box_json_text(const char *text);
json_t *box_json_bytes(const char *bytes, size_t length);

/* A member of an object, or NULL, 0 or false when it is absent or of another type. */
const char *box_json_string(const json_t *object, const char *key);
json_int_t box_json_int(const json_t *object, const char *key);
bool box_json_bool(const json_t *object, const char *key);

/* Whether it is a string without a NUL, which no command, path or variable can hold. */
bool box_json_is_text(const json_t *value);

/* Between a NULL-ended vector and an array of strings. Other elements are left out. */
json_t *box_json_from_strv(char *const *strings);
char **box_json_to_strv(const json_t *array);
char *box_json_join(const json_t *array, const char *separator);
bool box_json_contains(const json_t *array, const char *string);

/* One line of JSON text, without the newline. Release it with g_free. */
char *box_json_dump(const json_t *value);

/* Says that this process answers in JSON. */
void box_json_expect_result(void);
/* If it does, makes `key`, which is not copied, true in the next object printed, be that a success or a failure. */
bool box_json_flag_result(const char *key);
/* box_json_dump with that flag, for a caller that prints the result itself. */
char *box_json_dump_result(const json_t *value);

/* Prints one line on stdout. */
void box_json_print(const json_t *value);
void box_json_print_new(json_t *value); /* and releases it */
