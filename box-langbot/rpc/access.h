/* Who may ask what: the control token, the one LangBot instance that is served, its tenants and their generations. */
#pragma once

#include "common/base/error.h"

/* Takes the token and the instance from the environment. With `insecure` and no token, anyone is let in. */
bool access_start(bool insecure, GError **error);

bool access_has_token(void);
/* Whether the client on the socket `fd`, which presents this token or NULL, may come in. */
bool access_admit(const char *token, int fd, GError **error);

/* NULL until the environment or a client has named one. */
const char *access_instance(void);
/* Makes this the instance if there is none yet, and says whether it is the one. */
bool access_pin_instance(const char *instance, GError **error);

/* The namespace of one of the instance's workspaces, or NULL if that is no valid id. */
char *access_tenant(const char *workspace);

/* Whether a client older than tenants can be served: its workspace is the folder that holds theirs. */
bool access_allow_untenanted(GError **error);

/* The highest generation that a tenant has shown, or 0. */
json_int_t fence_generation(const char *tenant);
/* Records a generation, unless it is stale. */
bool fence_observe(const char *tenant, json_int_t generation, GError **error);
