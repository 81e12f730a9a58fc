/*
 * Admission mode's grants: LangBot's short-lived leave for one tenant to have a sandbox. They are kept only in memory,
 * so none outlasts this process. A refusal is BOX_PERMISSION_DENIED, and a malformed request BOX_BAD_ARGUMENT.
 */
#pragma once

#include "common/base/error.h"

/* Called whenever a tenant's sessions may not go on. */
typedef void grant_ended(const char *tenant);

/* Each returns the receipt. An installed grant's generation is then the caller's to put up as the fence. */
json_t *grants_install(const char *tenant, const json_t *data, grant_ended *ended, GError **error);
json_t *grants_revoke(const char *tenant, const json_t *data, grant_ended *ended, GError **error);

/* Whether the tenant may have a session now, in this generation. */
bool grants_check(const char *tenant, json_int_t generation, GError **error);

/* Ends every grant. */
void grants_stop(void);

/* The class by which LangBot knows such an error. */
const char *grants_error_class(const GError *error);
