/* Finding the cluster as kubectl does: in the files of KUBECONFIG or ~/.kube/config, or else around this pod. */
#pragma once

#include "common/spec/spec.h"

/*
 * Adds a file to `merged`, which starts as an empty object. What an earlier file has set stays. `path` is absolute,
 * and the paths in the file become so.
 */
bool kubeconfig_merge(json_t *merged, const char *path, const char *bytes, size_t length, GError **error);

/* {"cluster": {...}, "user": {...}, "namespace": ...}, with a kubeconfig's own fields. `context` may be NULL. */
json_t *kubeconfig_choose(const json_t *merged, const char *context, GError **error);

/* Both, for a spec's files. The result always has a namespace. The files that they name become protected. */
json_t *kubeconfig_load(struct box_spec *spec, const char *context, GError **error);

/* A string that is not empty, or NULL: kubectl takes an empty field for a missing one. */
const char *kubeconfig_text(const json_t *object, const char *key);
bool kubeconfig_flag(const json_t *object, const char *key);

/* The PEM text in the field KEY-data, or in the file that KEY names. *pem stays NULL if there is neither. */
bool kubeconfig_pem(const json_t *object, const char *key, char **pem, GError **error);

/* A small file, without the space around its text. `what` is its name in an error. */
char *kubeconfig_read(const char *what, const char *path, GError **error);
