/*
 * A spec names its secrets. Their values are in no view of it: they travel beside it, in a request to the keeper,
 * which gives them to the gateway alone.
 */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

#define BOX_SECRET_VALUES "secret_values" /* in a request's spec: an object, by name */

/* In the scratch directory of a sandbox with secrets, and mounted read-only. The keeper puts certificates there. */
#define BOX_TRUST_DIRECTORY "trust"
#define BOX_TRUST_DIRECTORY_INSIDE "/.box-trust"

/* `rules` are normalised (common/settings/secret-rules.h); there may be none. A network that is off becomes a list. */
bool box_spec_set_secrets(struct box_spec *spec, char *const *rules, GError **error);

/* Has the commands of a sandbox with secrets trust the authorities in this file of the host's too. */
void box_spec_trust(struct box_spec *spec, const char *path);

/* The allow-list with the secrets' hosts. Never NULL. */
char **box_spec_hosts(const struct box_spec *spec);

/* For each of the rules' names, the value in `known`, which may be NULL, or else the variable's; null if it is unset.
 */
json_t *box_secret_values(char *const *rules, const json_t *known);

/* Fails for a value that is missing, or that the gateway could not use. */
bool box_secret_values_check(json_t *values, GError **error);

/* The same, for box_secret_values of these. */
bool box_secrets_check_set(char *const *rules, const json_t *known, GError **error);

/* Fails if a command is given a secret's variable, or would carry its value into the sandbox. */
bool box_secret_values_check_apart(json_t *values, const struct box_launch *launch, GError **error);

/* The same, with the values that this process has for the spec's secrets. */
bool box_spec_check_apart(const struct box_spec *spec, const struct box_launch *launch, GError **error);
