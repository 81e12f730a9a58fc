/* box.kubernetes.pod_template: the operator's part of the pod. */
#pragma once

#include "common/base/error.h"

/*
 * Lays the file over `pod`. Mappings merge, a null removes, and lists add to the pod's, except that the file's one
 * container merges with the pod's. Whether the outcome is still a sandbox is for vetting.h to say.
 */
bool template_apply(const char *path, json_t *pod, GError **error);
