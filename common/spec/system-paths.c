#include "common/spec/system-paths.h"

#include <stddef.h>

/* Nothing here may hold a secret: so not /etc/ssl or /etc/pki as a whole. */
const char *const box_system_paths[] = {
	"/usr",
	"/bin",
	"/sbin",
	"/lib",
	"/lib32",
	"/lib64",
	"/libx32",
	"/nix/store",
	BOX_NIXOS_PROGRAMS,
	"/etc/static",
	"/etc/alternatives",
	"/etc/ld.so.cache",
	"/etc/localtime",
	"/etc/os-release",
	"/etc/ssl/certs",
	"/etc/ssl/cert.pem",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/openssl.cnf",
	"/etc/ca-certificates/extracted",
	"/etc/crypto-policies",
	"/etc/pki/ca-trust",
	"/etc/pki/tls/certs",
	"/etc/pki/tls/cert.pem",
	"/etc/pki/tls/openssl.cnf",
	"/var/lib/ca-certificates",
	NULL,
};
