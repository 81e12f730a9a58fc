#include "common/base/authorities.h"

#include <stddef.h>
#include <unistd.h>

/* Debian, Alpine and Arch; Fedora, old and new; openSUSE; the rest. */
const char *const box_system_bundles[] = { "/etc/ssl/certs/ca-certificates.crt",
					   "/etc/pki/tls/certs/ca-bundle.crt",
					   "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
					   "/etc/ssl/ca-bundle.pem",
					   "/etc/ssl/cert.pem",
					   NULL };

const char *box_system_bundle(void)
{
	const char *const *path = box_system_bundles;

	while (*path && access(*path, R_OK) < 0)
		path++;
	return *path;
}
