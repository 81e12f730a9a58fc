#include "box-exec/backends/kubernetes/program.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "box-exec/backends/kubernetes/field.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"

#include <fcntl.h>
#include <sys/utsname.h>

enum {
	CONFIG_MAP_BYTES = 1 << 20,
	/* Each owner that comes or goes makes etcd store the whole program again, so further pods only use it. */
	MOST_OWNERS = 16,
	MOST_TRIES = 5,
};

static struct {
	char name[32], *content;
	bool exists;
	size_t owners;
} program;

const char *program_own_architecture(void)
{
	static struct utsname host;

	uname(&host);
	if (g_str_equal(host.machine, "x86_64"))
		return "amd64";
	return g_str_equal(host.machine, "aarch64") ? "arm64" : host.machine;
}

static char *read_as_base64(const char *architecture, GError **error)
{
	const char *machine = g_str_equal(architecture, "amd64")   ? "x86_64"
			      : g_str_equal(architecture, "arm64") ? "aarch64"
								   : architecture;
	bool is_ours = g_str_equal(architecture, program_own_architecture());
	g_autofree char *name = is_ours ? g_strdup("box-init") : g_strconcat("box-init-", machine, NULL);
	g_autofree char *path = box_program_path(name);
	g_autoptr(GString) bytes = path ? box_read_at(AT_FDCWD, path, CONFIG_MAP_BYTES) : NULL;

	if (bytes)
		return g_base64_encode((const guchar *)bytes->str, bytes->len);
	if (path) {
		box_fail_errno(error, "cannot put %s into a ConfigMap", path);
		box_refine(error, BOX_BACKEND_UNAVAILABLE, "it may have 1 MiB; strip(1) makes it smaller");
	} else {
		box_fail(error, BOX_BACKEND_UNAVAILABLE,
			 "put box-init from a build for it beside box's own, by that name",
			 "the pod's architecture is %s, and there is no %s", architecture, name);
	}
	return NULL;
}

static bool explain(GError **error)
{
	g_prefix_error(error, "cannot give box-init to the cluster: ");
	return false;
}

/* Sets `exists` and `owners`. Fails if something else has the name. */
static bool look(GError **error)
{
	g_autofree char *path = kube_path("configmaps/%s", program.name);
	struct kube_request request = { .path = path };
	json_auto_t *found = kube_call(&request, error);

	program.exists = found;
	program.owners = json_array_size(field(found, "metadata.ownerReferences"));
	if (request.status == 404) {
		g_clear_error(error);
		return true;
	}
	if (!found)
		return explain(error);
	return (box_json_bool(found, "immutable") &&
		g_str_equal(field_text(found, "binaryData.box-init"), program.content)) ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "delete it, and box will make it again",
			"the ConfigMap %s in the namespace %s is not the one that box made", program.name,
			kube_namespace());
}

const char *program_find(const char *architecture, GError **error)
{
	program.content = read_as_base64(architecture, error);
	if (!program.content)
		return NULL;
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, program.content, -1);

	g_snprintf(program.name, sizeof(program.name), PROGRAM_PREFIX "%.20s", digest);
	return look(error) ? program.name : NULL;
}

/* Makes the ConfigMap for the pod, or adds the pod to its owners. Returns the HTTP status. */
static long own(const json_t *pod, GError **error)
{
	g_autofree char *path = program.exists ? kube_path("configmaps/%s", program.name) : kube_path("configmaps");
	json_auto_t *map =
		json_pack("{s{ss s{ss} s[{ss ss ss ss}]}}", "metadata", "name", program.name, "labels",
			  "app.kubernetes.io/managed-by", "box", "ownerReferences", "apiVersion", "v1", "kind", "Pod",
			  "name", field_text(pod, "metadata.name"), "uid", field_text(pod, "metadata.uid"));
	struct kube_request request = { program.exists ? "PATCH" : "POST", path, .body = map, .brief = true };

	if (!program.exists)
		json_object_update_new(
			map, json_pack("{sb s{ss}}", "immutable", true, "binaryData", "box-init", program.content));
	json_decref(kube_call(&request, error));
	return request.status;
}

bool program_publish(const json_t *pod, GError **error)
{
	for (int tries = 1; program.owners < MOST_OWNERS; tries++) {
		long status = own(pod, error);

		if (!*error)
			break;
		/* OpenShift lets only those who may delete an object change its owners. */
		if (status == 403 && program.exists) {
			g_clear_error(error);
			break;
		}
		/* Another start has made it meanwhile, or the cluster has removed it. */
		if ((status != 404 && status != 409) || tries == MOST_TRIES)
			return explain(error);
		g_clear_error(error);
		if (!look(error))
			return false;
	}
	return true;
}

bool program_restore(const json_t *pod, GError **error)
{
	return look(error) && (program.exists || program_publish(pod, error));
}

void program_forget(void)
{
	g_clear_pointer(&program.content, g_free);
}
