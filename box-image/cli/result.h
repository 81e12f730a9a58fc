#pragma once

#include "common/options/flags.h"

#include <jansson.h>

/* Prints the summary of an image that a command has added. `how` is a word such as "imported". */
void result_print(const struct box_flags *flags, const char *name, const char *how, json_t *image);
