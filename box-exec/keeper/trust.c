#include "box-exec/keeper/trust.h"

#include "common/base/authorities.h"
#include "common/base/file.h"
#include "common/spec/secrets.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define ADDED "added.pem"   /* the sandbox's authority, and those of spec->trusted */
#define BUNDLE "bundle.pem" /* those, and the system's */
#define KEY_STORE "cacerts" /* the same, for Java */
#define WGETRC "wgetrc"
#define INSIDE(name) BOX_TRUST_DIRECTORY_INSIDE "/" name

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum {
	LARGEST_BUNDLE = 16 << 20
};

/* Only certificates are taken, since such a file may hold a key too. */
static void add_certificates(GPtrArray *certificates, const char *pem)
{
	for (const char *begin, *end; (begin = strstr(pem, BEGIN)) && (end = strstr(begin, END)); pem = end)
		g_ptr_array_add(certificates, g_strndup(begin + strlen(BEGIN), end - begin - strlen(BEGIN)));
}

/* Those of /proc only look like files: root's read of kmsg would take the kernel's log, and then wait for more. */
static bool is_plain_file(int fd)
{
	struct statfs filesystem;
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && fstatfs(fd, &filesystem) == 0 &&
	       filesystem.f_type != PROC_SUPER_MAGIC;
}

/* An image decides what its paths are, so nothing is opened for reading before it is known to be a file. */
static bool add_file(GPtrArray *certificates, int root, const char *path)
{
	BOX_AUTO_FD int fd = box_openat2(root, path, O_PATH, 0, RESOLVE_IN_ROOT);
	g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autoptr(GString) pem = is_plain_file(fd) ? box_read_at(AT_FDCWD, opened, LARGEST_BUNDLE) : NULL;

	if (pem)
		add_certificates(certificates, pem->str);
	return pem != NULL;
}

static bool add_system_bundle(GPtrArray *certificates, int root)
{
	for (const char *const *path = box_system_bundles; *path; path++)
		if (add_file(certificates, root, *path))
			return true;
	return false;
}

static GString *to_pem(const GPtrArray *certificates)
{
	GString *pem = g_string_new(NULL);

	for (guint i = 0; i < certificates->len; i++)
		g_string_append_printf(pem, BEGIN "%s" END "\n", (const char *)certificates->pdata[i]);
	return pem;
}

static void append_number(GString *bytes, guint64 number, int size)
{
	guint64 big_endian = GUINT64_TO_BE(number);

	g_string_append_len(bytes, (const char *)(&big_endian + 1) - size, size);
}

static void append_counted(GString *bytes, const void *data, size_t length, int size_of_count)
{
	append_number(bytes, length, size_of_count);
	g_string_append_len(bytes, data, (gssize)length);
}

/* JKS, version 2. The digest that would end it is only read by a program that gives a password. */
static GString *to_key_store(const GPtrArray *certificates)
{
	const guint32 magic = 0xFEEDFEED, version = 2, trusted_certificate = 2;
	GString *store = g_string_new(NULL);

	append_number(store, magic, 4);
	append_number(store, version, 4);
	append_number(store, certificates->len, 4);
	for (guint i = 0; i < certificates->len; i++) {
		gsize length;
		g_autofree guchar *der = g_base64_decode(certificates->pdata[i], &length);
		g_autofree char *alias = g_strdup_printf("%u", i);

		append_number(store, trusted_certificate, 4);
		append_counted(store, alias, strlen(alias), 2);
		append_number(store, 0, 8); /* its date */
		append_counted(store, "X.509", strlen("X.509"), 2);
		append_counted(store, der, length, 4);
	}
	return store;
}

/* Takes over the content. */
static bool put(const struct sandbox *sandbox, const char *name, GString *content, GError **error)
{
	g_autoptr(GString) bytes = content;
	g_autofree char *path = g_build_filename(BOX_TRUST_DIRECTORY, name, NULL);
	BOX_AUTO_FD int fd = openat(sandbox->scratch, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return (fd >= 0 && box_write_all(fd, bytes->str, bytes->len) && fchmod(fd, 0644) == 0) ||
	       box_fail_errno(error, "cannot write %s in %s", path, sandbox->scratch_path);
}

bool trust_install(const struct sandbox *sandbox, const char *authority, GError **error)
{
	if (!authority)
		return box_fail(error, BOX_FAILED, "install box again", "the gateway cannot serve secrets");
	g_autoptr(GPtrArray) certificates = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *image_path = g_strdup_printf("/proc/%d/root", sandbox->init);
	BOX_AUTO_FD int host = open("/", O_PATH | O_CLOEXEC);
	BOX_AUTO_FD int image =
		sandbox->abilities->uses_image || sandbox->image ? open(image_path, O_PATH | O_CLOEXEC) : -1;

	add_certificates(certificates, authority);
	for (char **path = sandbox->spec->trusted; path && *path; path++)
		if (!add_file(certificates, host, *path))
			return box_fail(error, BOX_BAD_CONFIG, "mend the variable that names it",
					"cannot read the certificates in %s", *path);
	if (!put(sandbox, ADDED, to_pem(certificates), error))
		return false;
	if (!add_system_bundle(certificates, image))
		add_system_bundle(certificates, host);
	return put(sandbox, BUNDLE, to_pem(certificates), error) &&
	       put(sandbox, KEY_STORE, to_key_store(certificates), error) &&
	       put(sandbox, WGETRC, g_string_new("ca_certificate = " INSIDE(BUNDLE) "\n"), error);
}

void trust_prepare(struct box_launch *launch)
{
	static const char *const bundle_variables[] = { "SSL_CERT_FILE",  "CURL_CA_BUNDLE",    "REQUESTS_CA_BUNDLE",
							"GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", NULL };
	/* Of two options for one property, Java takes the later. */
	g_autofree char *java = g_strjoin(" ", "-Djavax.net.ssl.trustStore=" INSIDE(KEY_STORE),
					  g_environ_getenv(launch->env, "JAVA_TOOL_OPTIONS"), NULL);

	for (const char *const *name = bundle_variables; *name; name++)
		launch->env = g_environ_setenv(launch->env, *name, INSIDE(BUNDLE), FALSE);
	launch->env = g_environ_setenv(launch->env, "NODE_EXTRA_CA_CERTS", INSIDE(ADDED), FALSE);
	launch->env = g_environ_setenv(launch->env, "SYSTEM_WGETRC", INSIDE(WGETRC), FALSE);
	launch->env = g_environ_setenv(launch->env, "JAVA_TOOL_OPTIONS", java, TRUE);
}
