/* The pod that provider.spec asks for. */
#pragma once

#include "common/spec/spec.h"

#define POD_CONTAINER "box"
#define POD_INIT_DIRECTORY "/.box"
#define POD_INIT POD_INIT_DIRECTORY "/box-init"
#define POD_LABEL "app.kubernetes.io/name"
#define POD_LABEL_VALUE "box-sandbox"
#define POD_ARCHITECTURE "kubernetes.io/arch"
#define POD_VOLUME_PREFIX "box-"

enum {
	/* A pod that has heard nothing from box for this long ends. An API server restarts in less. */
	POD_LEASE_SEC = 90,
};

/* What makes the pod a sandbox, which nobody may change. */
json_t *manifest_essentials(const char *name);

/* The whole pod, with the template. The ConfigMap that holds box-init has no name yet. */
json_t *manifest_new(const char *name, GError **error);

/* The root is read-only or root's, so a copy of a mount needs one of the pod's own volumes to lie in. */
bool manifest_check_mount(const json_t *pod, const struct box_mount *mount, GError **error);
