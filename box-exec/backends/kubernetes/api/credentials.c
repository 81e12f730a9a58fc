#include "box-exec/backends/kubernetes/api/credentials.h"

#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "box-exec/backends/kubernetes/api/plugin.h"
#include "common/base/json.h"

static struct {
	GMutex lock;
	json_t *status;
	gint64 expiry;
	unsigned generation;
} issued;

static bool ask_plugin(const json_t *config, const json_t *plugin, const char *authority, int cancel,
		       struct credentials *credentials, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&issued.lock);

	if (!issued.status || g_get_real_time() >= issued.expiry) {
		json_decref(issued.status);
		issued.status = plugin_run(plugin, json_object_get(config, "cluster"), authority, cancel,
					   &issued.expiry, error);
		issued.generation++;
	}
	credentials->token = g_strdup(kubeconfig_text(issued.status, "token"));
	credentials->certificate = g_strdup(kubeconfig_text(issued.status, "clientCertificateData"));
	credentials->key = g_strdup(kubeconfig_text(issued.status, "clientKeyData"));
	credentials->generation = issued.generation;
	return issued.status;
}

static bool read_own(const json_t *user, struct credentials *credentials, GError **error)
{
	const char *file = kubeconfig_text(user, "tokenFile"), *token = kubeconfig_text(user, "token");

	if (json_is_object(json_object_get(user, "auth-provider")))
		return box_fail(error, BOX_BAD_CONFIG, "use an `exec` plugin in its place, such as kubelogin",
				"the kubeconfig's user has an auth-provider, which box cannot renew");
	if (file)
		credentials->token = kubeconfig_read("tokenFile", file, token ? NULL : error);
	if (token && !credentials->token)
		credentials->token = g_strstrip(g_strdup(token));
	return (!file || credentials->token) &&
	       kubeconfig_pem(user, "client-certificate", &credentials->certificate, error) &&
	       kubeconfig_pem(user, "client-key", &credentials->key, error) &&
	       (!credentials->certificate == !credentials->key ||
		box_fail(error, BOX_BAD_CONFIG, NULL,
			 "the kubeconfig's user has only one of a certificate and its key"));
}

static void add_header(GPtrArray *headers, const char *start, const char *value)
{
	if (value)
		g_ptr_array_add(headers, g_strconcat(start, value, NULL));
}

static void add_each(GPtrArray *headers, const char *start, const json_t *values)
{
	for (size_t i = 0; i < json_array_size(values); i++)
		add_header(headers, start, json_string_value(json_array_get(values, i)));
}

static char **list_headers(const json_t *user, const char *token)
{
	GPtrArray *headers = g_ptr_array_new();
	const char *name = kubeconfig_text(user, "username"), *key;
	g_autofree char *login = name ? g_strconcat(name, ":", box_json_string(user, "password"), NULL) : NULL;
	g_autofree char *basic = login ? g_base64_encode((guchar *)login, strlen(login)) : NULL;
	json_t *values;

	add_header(headers, token ? "Authorization: Bearer " : "Authorization: Basic ", token ?: basic);
	add_header(headers, "Impersonate-User: ", kubeconfig_text(user, "as"));
	add_header(headers, "Impersonate-Uid: ", kubeconfig_text(user, "as-uid"));
	add_each(headers, "Impersonate-Group: ", json_object_get(user, "as-groups"));
	json_object_foreach (json_object_get(user, "as-user-extra"), key, values) {
		g_autofree char *escaped = g_uri_escape_string(key, NULL, FALSE);
		g_autofree char *start = g_strdup_printf("Impersonate-Extra-%s: ", escaped);

		add_each(headers, start, values);
	}
	g_ptr_array_add(headers, NULL);
	return (char **)g_ptr_array_free(headers, FALSE);
}

bool credentials_get(const json_t *config, const char *authority, int cancel, struct credentials *credentials,
		     GError **error)
{
	const json_t *user = json_object_get(config, "user"), *plugin = json_object_get(user, "exec");

	if (!read_own(user, credentials, error))
		return false;
	if (json_is_object(plugin) && !credentials->token && !credentials->certificate &&
	    !kubeconfig_text(user, "username") && !ask_plugin(config, plugin, authority, cancel, credentials, error))
		return false;
	credentials->headers = list_headers(user, credentials->token);
	for (char **header = credentials->headers; *header; header++)
		if (strpbrk(*header, "\r\n"))
			return box_fail(error, BOX_BAD_CONFIG, NULL,
					"the token or a name of the kubeconfig's user has a line break in it");
	return true;
}

void credentials_refused(const struct credentials *credentials)
{
	g_mutex_lock(&issued.lock);
	if (credentials->generation == issued.generation)
		issued.expiry = 0;
	g_mutex_unlock(&issued.lock);
}

void credentials_clear(struct credentials *credentials)
{
	g_free(credentials->token);
	g_free(credentials->certificate);
	g_free(credentials->key);
	g_strfreev(credentials->headers);
	*credentials = (struct credentials){ 0 };
}

void credentials_forget(void)
{
	json_decref(g_steal_pointer(&issued.status));
}
