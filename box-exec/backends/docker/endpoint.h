/* Where the engine is, by the rules of Docker's own client. */
#pragma once

#include "common/base/error.h"

struct endpoint {
	char *address;      /* as DOCKER_HOST would give it */
	char *origin;       /* what named it, for messages; NULL if box looked for it */
	char *certificates; /* the directory for ca.pem, cert.pem and key.pem; NULL without TLS */
	enum {
		TRUST_OWN_CA,
		TRUST_OWN_CA_OR_SYSTEM, /* the system's only if there is no ca.pem */
		TRUST_ANYONE,
	} trust;
};

bool endpoint_find(struct endpoint *endpoint, GError **error);
void endpoint_clear(struct endpoint *endpoint);
