/*
 * Gets box-init into pods. A shell alone cannot make a file executable, so the kubelet does it, from a ConfigMap that
 * is named after its content and that all pods of the namespace share.
 */
#pragma once

#include "common/base/error.h"

/* Makes the ConfigMap unless it is there, and returns its name. `architecture` is in Kubernetes' words. */
char *program_publish(const char *architecture, GError **error);

/* That of the box-init which came with box. */
const char *program_own_architecture(void);
