/* Output that was cut for a model, kept whole in the session's /tmp. */
#pragma once

#include "box-exec/cli/spool.h"
#include "common/spec/spec.h"

/* Saves both streams, and sets the result's "output_path". Its "hint" then also says what was saved, or why not. */
void saved_output_report(const struct box_spec *spec, const struct spool *out, const struct spool *err, json_t *result);
