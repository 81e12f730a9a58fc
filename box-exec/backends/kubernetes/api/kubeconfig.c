#include "box-exec/backends/kubernetes/api/kubeconfig.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"
#include "common/base/text.h"
#include "common/base/yaml.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define LIST_CONTEXTS "`kubectl config get-contexts` lists them; name one in box.kubernetes.context"

const char *kubeconfig_text(const json_t *object, const char *key)
{
	const char *text = box_json_string(object, key);

	return text && *text ? text : NULL;
}

bool kubeconfig_flag(const json_t *object, const char *key)
{
	static const char *const truths[] = { "true", "yes", "y", "on", NULL };
	g_autofree char *text = g_ascii_strdown(box_json_string(object, key) ?: "", -1);

	return g_strv_contains(truths, text);
}

char *kubeconfig_read(const char *what, const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, BOX_YAML_MAX_BYTES);

	if (text)
		return g_strstrip(g_strdup(text->str + box_bom_length(text->str, text->len)));
	/* A field that is meant for a path is sometimes given the secret itself, so the path is not shown. */
	box_fail(error, BOX_BAD_CONFIG, "`kubectl config view` shows where it should be",
		 "cannot read the file of the cluster's %s: %s", what, g_strerror(errno));
	return NULL;
}

bool kubeconfig_pem(const json_t *object, const char *key, char **pem, GError **error)
{
	g_autofree char *data_key = g_strconcat(key, "-data", NULL);
	const char *data = kubeconfig_text(object, data_key), *path = kubeconfig_text(object, key);
	gsize length = 0;
	g_autofree char *decoded = data ? (char *)g_base64_decode(data, &length) : NULL;

	if (!data && !path)
		return true;
	if (data && path)
		return box_fail(error, BOX_BAD_CONFIG, "remove one", "the kubeconfig has both %s and %s", key,
				data_key);
	*pem = data ? g_strndup(decoded, length) : kubeconfig_read(key, path, error);
	return *pem && (strstr(*pem, "-----BEGIN ") ||
			box_fail(error, BOX_BAD_CONFIG, NULL, "the kubeconfig's %s is not %s", data ? data_key : key,
				 data ? "PEM text in base64" : "a PEM file"));
}

static void anchor(json_t *object, const char *key, const char *directory)
{
	const char *path = kubeconfig_text(object, key);
	g_autofree char *whole = path ? g_canonicalize_filename(path, directory) : NULL;

	if (whole)
		json_object_set_new(object, key, json_string_nocheck(whole));
}

static void anchor_paths(json_t *entry, const char *file)
{
	static const char *const keys[] = { "certificate-authority", "client-certificate", "client-key", "tokenFile" };
	g_autofree char *directory = g_path_get_dirname(file);
	json_t *plugin = json_object_get(entry, "exec");

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		anchor(entry, keys[i], directory);
	if (strchr(box_json_string(plugin, "command") ?: "", '/'))
		anchor(plugin, "command", directory);
}

/* `kind` is "cluster", "user" or "context". */
static bool merge_list(json_t *merged, const json_t *file, const char *kind, const char *path, GError **error)
{
	g_autofree char *plural = g_strconcat(kind, "s", NULL);
	json_t *list = json_object_get(file, plural), *item;
	json_auto_t *named = json_object();
	size_t i;

	if (list && !json_is_null(list) && !json_is_array(list))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "%s: `%s` is not a list", path, plural);
	json_array_foreach (list, i, item) {
		const char *name = box_json_string(item, "name") ?: "";
		json_t *entry = json_object_get(item, kind);

		if (json_object_get(named, name))
			return box_fail(error, BOX_BAD_CONFIG, "remove or rename one", "%s: two %s are named \"%s\"",
					path, plural, name);
		anchor_paths(entry, path);
		json_object_set_new(named, name, json_is_object(entry) ? json_incref(entry) : json_object());
	}
	if (!json_object_get(merged, kind))
		json_object_set_new(merged, kind, json_object());
	json_object_update_missing(json_object_get(merged, kind), named);
	return true;
}

bool kubeconfig_merge(json_t *merged, const char *path, const char *bytes, size_t length, GError **error)
{
	g_autoptr(BoxYaml) document = box_yaml_parse(path, bytes, length, error);
	json_auto_t *file = document ? box_yaml_to_json(document) : NULL;

	if (!file)
		return false;
	if (!json_is_object(file) && !json_is_null(file))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "%s is not a kubeconfig", path);
	if (!kubeconfig_text(merged, "current-context"))
		json_object_set(merged, "current-context", json_object_get(file, "current-context"));
	return merge_list(merged, file, "cluster", path, error) && merge_list(merged, file, "user", path, error) &&
	       merge_list(merged, file, "context", path, error);
}

static json_t *find(const json_t *merged, const char *kind, const char *name, GError **error)
{
	json_t *entry = json_object_get(json_object_get(merged, kind), name ?: "");

	if (!entry)
		box_fail(error, BOX_BAD_CONFIG, LIST_CONTEXTS, "the kubeconfig has no %s named \"%s\"", kind,
			 name ?: "");
	return entry;
}

json_t *kubeconfig_choose(const json_t *merged, const char *context, GError **error)
{
	const char *name = context ?: kubeconfig_text(merged, "current-context");

	if (!name) {
		box_fail(error, BOX_BAD_CONFIG, LIST_CONTEXTS, "the kubeconfig has no current context");
		return NULL;
	}
	json_t *chosen = find(merged, "context", name, error);
	json_t *cluster = chosen ? find(merged, "cluster", kubeconfig_text(chosen, "cluster"), error) : NULL;
	const char *user_name = kubeconfig_text(chosen, "user");
	json_t *user = cluster && user_name ? find(merged, "user", user_name, error) : NULL;

	if (!cluster || (user_name && !user))
		return NULL;
	return json_pack("{s:O, s:o, s:s*}", "cluster", cluster, "user", user ? json_incref(user) : json_object(),
			 "namespace", kubeconfig_text(chosen, "namespace"));
}

static bool is_in_pod(void)
{
	return box_getenv("KUBERNETES_SERVICE_HOST") && box_getenv("KUBERNETES_SERVICE_PORT") &&
	       access(ACCOUNT "/token", F_OK) == 0;
}

static json_t *describe_own_cluster(void)
{
	const char *host = box_getenv("KUBERNETES_SERVICE_HOST");
	g_autofree char *server = g_strdup_printf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
						  box_getenv("KUBERNETES_SERVICE_PORT"));

	return json_pack("{s:{s:o, s:s}, s:{s:s}}", "cluster", "server", box_json_text(server), "certificate-authority",
			 ACCOUNT "/ca.crt", "user", "tokenFile", ACCOUNT "/token");
}

static json_t *default_namespace(void)
{
	if (!is_in_pod())
		return json_string("default");
	g_autofree char *own = kubeconfig_read("namespace", ACCOUNT "/namespace", NULL);

	return box_json_text(box_getenv("POD_NAMESPACE") ?: own ?: "default");
}

static bool merge_file(json_t *merged, const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, BOX_YAML_MAX_BYTES);

	if (text)
		return kubeconfig_merge(merged, path, text->str, text->len, error);
	return errno == ENOENT ||
	       box_fail(error, BOX_BAD_CONFIG, NULL, "cannot read the kubeconfig %s: %s", path, g_strerror(errno));
}

/* Those of every context, since the next session may be given another. */
static void protect_named_files(const json_t *merged, struct box_spec *spec)
{
	const char *name, *path;
	json_t *entry;

	json_object_foreach (json_object_get(merged, "user"), name, entry) {
		if ((path = kubeconfig_text(entry, "tokenFile")))
			box_protect(spec, path, BOX_PROTECT_SECRET, "a cluster's token");
		if ((path = kubeconfig_text(entry, "client-key")))
			box_protect(spec, path, BOX_PROTECT_SECRET, "a cluster's key");
	}
}

/* Changes in a pod come back to this machine, where box runs the plugin and trusts the authority. */
static void protect_trusted_files(const json_t *chosen, struct box_spec *spec)
{
	const json_t *plugin = json_object_get(json_object_get(chosen, "user"), "exec");
	const char *authority = kubeconfig_text(json_object_get(chosen, "cluster"), "certificate-authority");
	g_autofree char *program = g_find_program_in_path(box_json_string(plugin, "command") ?: "");
	g_auto(GStrv) arguments = box_json_to_strv(json_object_get(plugin, "args"));

	if (authority)
		box_protect(spec, authority, BOX_PROTECT_FILE, "the cluster's authority");
	if (program)
		box_protect(spec, program, BOX_PROTECT_FILE, "the kubeconfig's plugin");
	for (char **word = arguments; *word; word++)
		if (g_file_test(*word, G_FILE_TEST_IS_REGULAR))
			box_protect(spec, *word, BOX_PROTECT_SECRET, "a file of the kubeconfig's plugin");
}

json_t *kubeconfig_load(struct box_spec *spec, const char *context, GError **error)
{
	const json_t *paths = json_object_get(spec->settings, BOX_KUBECONFIGS);
	g_autofree char *list = box_json_join(paths, ":");
	json_auto_t *merged = json_object();
	json_t *chosen = NULL;

	if (!paths) {
		box_fail(error, BOX_BAD_CONFIG, "save it as a file, and give that file's path",
			 "KUBECONFIG seems to hold a kubeconfig itself");
		return NULL;
	}
	for (size_t i = 0; i < json_array_size(paths); i++)
		if (!merge_file(merged, json_string_value(json_array_get(paths, i)), error))
			return NULL;
	if (!context && !kubeconfig_text(merged, "current-context") && is_in_pod())
		chosen = describe_own_cluster();
	else if (json_object_size(merged))
		chosen = kubeconfig_choose(merged, context, error);
	else
		box_fail(error, BOX_BACKEND_UNAVAILABLE,
			 "set KUBECONFIG, or run box in a pod that has a service account",
			 "no cluster is known: there is no kubeconfig at %s", list);
	if (chosen && !json_object_get(chosen, "namespace"))
		json_object_set_new(chosen, "namespace", default_namespace());
	protect_named_files(merged, spec);
	protect_trusted_files(chosen, spec);
	return chosen;
}
