/* The headers in which a POST repeats parts of its body. */
#pragma once

#include "common/serving/http.h"

/* The error response for a message that is malformed or at odds with its headers, or NULL. Also tells the era. */
json_t *headers_check(const struct box_http *http, const json_t *message, bool *modern);
