#include "box-exec/network/secrets/authority.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/x509-ext.h>
#include <gnutls/x509.h>

enum {
	DAY = 24 * 60 * 60,
	VALID_DAYS = 3650, /* a session may last, and the keys end with it */
	ID_SIZE = 20,
};

typedef struct identity {
	gnutls_x509_privkey_t key;
	gnutls_x509_crt_t certificate;
	guint8 id[ID_SIZE];
} Identity;

static void clear_identity(struct identity *identity)
{
	g_clear_pointer(&identity->key, gnutls_x509_privkey_deinit);
	g_clear_pointer(&identity->certificate, gnutls_x509_crt_deinit);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Identity, clear_identity)

/* GnuTLS's errors are negative. The first is kept in *status. */
static bool ok(int *status, int result)
{
	*status = result;
	return result >= 0;
}

/*
 * Strict clients, such as Python 3.13, want key identifiers and a key usage. The subject has no common name, which
 * some would take for a host and hold against the constraints.
 */
static bool begin(struct identity *identity, const char *role, unsigned usage, int *status)
{
	size_t size = sizeof(identity->id);

	if (!ok(status, gnutls_x509_privkey_init(&identity->key)) ||
	    !ok(status, gnutls_x509_privkey_generate(identity->key, GNUTLS_PK_ECDSA,
						     GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0)) ||
	    !ok(status, gnutls_x509_privkey_get_key_id(identity->key, GNUTLS_KEYID_USE_SHA1, identity->id, &size)) ||
	    !ok(status, gnutls_x509_crt_init(&identity->certificate)))
		return false;
	gnutls_x509_crt_t certificate = identity->certificate;
	guint8 serial[16] = { 1 };

	memcpy(serial + 1, identity->id, sizeof(serial) - 1);
	g_autofree char *subject = g_strdup_printf("O=box sandbox,OU=%s %02x%02x%02x%02x", role, serial[1], serial[2],
						   serial[3], serial[4]);

	return ok(status, gnutls_x509_crt_set_version(certificate, 3)) &&
	       ok(status, gnutls_x509_crt_set_key(certificate, identity->key)) &&
	       ok(status, gnutls_x509_crt_set_serial(certificate, serial, sizeof(serial))) &&
	       ok(status, gnutls_x509_crt_set_dn(certificate, subject, NULL)) &&
	       ok(status, gnutls_x509_crt_set_activation_time(certificate, time(NULL) - DAY)) &&
	       ok(status, gnutls_x509_crt_set_expiration_time(certificate, time(NULL) + (time_t)VALID_DAYS * DAY)) &&
	       ok(status, gnutls_x509_crt_set_key_usage(certificate, usage)) &&
	       ok(status, gnutls_x509_crt_set_subject_key_id(certificate, identity->id, ID_SIZE));
}

static bool sign(const struct identity *identity, const struct identity *authority, int *status)
{
	gnutls_x509_crt_t certificate = identity->certificate;
	bool is_authority = identity == authority;

	return ok(status, gnutls_x509_crt_set_basic_constraints(certificate, is_authority, is_authority ? 0 : -1)) &&
	       ok(status, gnutls_x509_crt_set_authority_key_id(certificate, authority->id, ID_SIZE)) &&
	       ok(status,
		  gnutls_x509_crt_sign2(certificate, authority->certificate, authority->key, GNUTLS_DIG_SHA256, 0));
}

/* A host as a certificate names it. In a constraint, an address is followed by its mask. */
struct name {
	gnutls_x509_subject_alt_name_t type;
	guint8 bytes[BOX_LONGEST_HOST + 1];
	unsigned size;
};

static struct name name_of(const struct box_endpoint *host)
{
	struct name name = { GNUTLS_SAN_IPADDRESS, { 0 }, sizeof(struct in_addr) };

	memset(name.bytes, 0xff, sizeof(name.bytes));
	if (!host->is_address) {
		name.type = GNUTLS_SAN_DNSNAME;
		name.size = g_strlcpy((char *)name.bytes, host->host, sizeof(name.bytes));
	} else if (inet_pton(AF_INET, host->host, name.bytes) != 1) {
		name.size = sizeof(struct in6_addr);
		inet_pton(AF_INET6, host->host, name.bytes);
	}
	return name;
}

static bool constrain(gnutls_x509_crt_t certificate, const struct box_endpoint *hosts, size_t count, int *status)
{
	gnutls_x509_name_constraints_t constraints;

	if (!ok(status, gnutls_x509_name_constraints_init(&constraints)))
		return false;
	for (size_t i = 0; i < count && *status >= 0; i++) {
		struct name name = name_of(&hosts[i]);

		*status = gnutls_x509_name_constraints_add_permitted(
			constraints, name.type, &(gnutls_datum_t){ name.bytes, name.size << hosts[i].is_address });
	}
	if (*status >= 0)
		*status = gnutls_x509_crt_set_name_constraints(certificate, constraints, true);
	gnutls_x509_name_constraints_deinit(constraints);
	return *status >= 0;
}

static bool issue(const struct identity *authority, const struct box_endpoint *host,
		  gnutls_certificate_credentials_t *credentials, int *status)
{
	g_auto(Identity) server = { 0 };
	struct name name = name_of(host);

	return begin(&server, "server", GNUTLS_KEY_DIGITAL_SIGNATURE, status) &&
	       ok(status, gnutls_x509_crt_set_subject_alt_name(server.certificate, name.type, name.bytes, name.size,
							       GNUTLS_FSAN_SET)) &&
	       ok(status, gnutls_x509_crt_set_key_purpose_oid(server.certificate, GNUTLS_KP_TLS_WWW_SERVER, false)) &&
	       sign(&server, authority, status) && ok(status, gnutls_certificate_allocate_credentials(credentials)) &&
	       ok(status, gnutls_certificate_set_x509_key(*credentials, &server.certificate, 1, server.key));
}

char *authority_issue(const struct box_endpoint *hosts, gnutls_certificate_credentials_t *credentials, size_t count,
		      GError **error)
{
	g_auto(Identity) authority = { 0 };
	gnutls_datum_t pem;
	int status;
	bool made = begin(&authority, "authority", GNUTLS_KEY_KEY_CERT_SIGN, &status) &&
		    constrain(authority.certificate, hosts, count, &status) && sign(&authority, &authority, &status);

	for (size_t i = 0; made && i < count; i++)
		made = issue(&authority, &hosts[i], &credentials[i], &status);
	if (!made || !ok(&status, gnutls_x509_crt_export2(authority.certificate, GNUTLS_X509_FMT_PEM, &pem))) {
		box_fail(error, BOX_FAILED, NULL, "cannot make the sandbox's certificates: %s",
			 gnutls_strerror(status));
		return NULL;
	}
	char *text = g_strndup((const char *)pem.data, pem.size);

	gnutls_free(pem.data);
	return text;
}
