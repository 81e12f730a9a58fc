/* Fields of Kubernetes' objects, by paths such as "spec.containers.image". */
#pragma once

#include <jansson.h>

/* The first value at the path, looking into each element of any list on the way; or NULL. A null counts as none. */
json_t *field(const json_t *object, const char *path);

/* The same for a string, but "" where there is none. */
const char *field_text(const json_t *object, const char *path);

/* The element of a list whose `key` is `value`, or NULL. */
json_t *field_pick(const json_t *list, const char *key, const char *value);
