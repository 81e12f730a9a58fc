/* A model's commands in the background, which are named processes of its session's keeper. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* For exec. A timeout of 0 sets no limit. */
json_t *call_start_process(const struct box_spec *spec, struct box_launch *launch, double timeout_sec, GError **error);

/* The process tool. */
json_t *call_steer_process(const struct box_spec *spec, const json_t *arguments, GError **error);
