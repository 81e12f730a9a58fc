/* Whether a pod is still the sandbox that box asked for, after the template and after the cluster's admission. */
#pragma once

#include "common/base/error.h"

/* Fails with BOX_BAD_CONFIG, naming the field, if `author` has changed an essential or added a way out. */
bool vetting_check(const json_t *pod, const json_t *essentials, const char *author, GError **error);

/* Describes to the keeper what an admitted pod enforces. */
void vetting_describe(const json_t *pod);
