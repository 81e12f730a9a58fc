/*
 * Where a system keeps the certificate authorities that it trusts. libcurl and GnuTLS know only the place on the system
 * that built them, and a wheel carries them to others.
 */
#pragma once

/* The places of the bundle of PEM certificates, in order, and then NULL. */
extern const char *const box_system_bundles[];

/* The first that this machine has, or NULL. */
const char *box_system_bundle(void);
