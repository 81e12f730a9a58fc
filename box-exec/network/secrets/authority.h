/* The sandbox's own certificate authority. */
#pragma once

#include "common/settings/hosts.h"

#include <gnutls/gnutls.h>

/*
 * Makes an authority that may speak for these hosts alone, and gives each host's credentials a certificate from it.
 * Returns its own certificate as PEM, or NULL. Its key is gone by then, so nothing else is ever signed.
 */
char *authority_issue(const struct box_endpoint *hosts, gnutls_certificate_credentials_t *credentials, size_t count,
		      GError **error);
