/* The logins that `docker login` and `podman login` keep, in their files or through a credential helper. */
#pragma once

#include "common/base/error.h"

/*
 * The login for a repository of a registry ("docker.io", "HOST:PORT"), with the fields of the Engine API's: username
 * and password, identitytoken, or registrytoken. NULL if there is none. *error is then set if a file or a helper that
 * may have had one failed, which matters only once the registry refuses. No error holds any part of a login.
 */
json_t *box_credentials_find(const char *registry, const char *repository, GError **error);
