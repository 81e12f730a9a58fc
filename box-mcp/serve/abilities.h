/* Which of a server's questions a client has said that it can answer, as a set of bits. */
#pragma once

#include "common/base/error.h"

/* From a client's capabilities, and back. */
unsigned abilities_read(const json_t *capabilities);
json_t *abilities_write(unsigned abilities);

/* The question is an object with "method" and "params". */
bool abilities_cover(unsigned abilities, const json_t *question);
