/*
 * Gets box-init into pods. A shell alone cannot make a file executable, so the kubelet does it, from a ConfigMap that
 * is named after its content and that all pods of the namespace share. Pods own it, so the cluster removes it
 * after them. A pod that has started keeps its copy.
 */
#pragma once

#include "common/base/error.h"

#define PROGRAM_PREFIX "box-init-"

/* Returns the ConfigMap's name, unless another has taken that. `architecture` is in Kubernetes' words. */
const char *program_find(const char *architecture, GError **error);

/* Once the pod has been admitted: makes the ConfigMap unless it is there. */
bool program_publish(const json_t *pod, GError **error);

/* For a pod that is late: makes it again if it has gone with its last owner. */
bool program_restore(const json_t *pod, GError **error);

/* Frees what program_find has read. */
void program_forget(void);

/* That of the box-init which came with box. */
const char *program_own_architecture(void);
