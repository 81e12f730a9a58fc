/* Running one of box's own scripts in a sandbox that lasts for that command alone. */
#pragma once

#include "common/client/job.h"

/* A copy of a spec, without its session. */
struct box_spec *run_single_spec(const struct box_spec *spec);

/* Fails for a backend that isolates nothing, since pip and Python would run the code of a skill's packages there. */
bool run_check_isolated(const struct box_spec *spec, GError **error);

/*
 * Returns the command's stdout. If the command fails, the error has the end of its stderr. `fields` are the request's,
 * and are taken.
 */
char *run_in_sandbox(const struct box_spec *spec, const struct box_launch *launch, json_t *fields, GError **error);
