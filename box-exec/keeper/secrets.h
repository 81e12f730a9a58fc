/* The values of the sandbox's secrets, which only the gateway gets, and the stand-ins that commands get. */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* `values` are those of the request that starts the sandbox (common/spec/secrets.h). */
bool secrets_start(const struct box_spec *spec, const json_t *values, GError **error);

/* Fails if a later request has another value. It need not have any. */
bool secrets_check_unchanged(const struct box_spec *spec, json_t *values, GError **error);

/* The "secrets" of the gateway's settings (box-exec/network/contract.h). */
json_t *secrets_for_gateway(const struct box_spec *spec);

/* Fails if the command has been given a secret's variable, or its value. */
bool secrets_check_launch(const struct box_launch *launch, GError **error);

void secrets_prepare(struct box_launch *launch);
