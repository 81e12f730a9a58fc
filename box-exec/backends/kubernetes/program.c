#include "box-exec/backends/kubernetes/program.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"

#include <fcntl.h>
#include <sys/utsname.h>

enum {
	CONFIG_MAP_BYTES = 1 << 20
};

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

static json_t *find_or_make(const char *name, const char *content, GError **error)
{
	g_autofree char *collection = kube_path("configmaps"), *path = kube_path("configmaps/%s", name);
	json_auto_t *wanted =
		json_pack("{s{ss s{ss}} sb s{ss}}", "metadata", "name", name, "labels", "app.kubernetes.io/managed-by",
			  "box", "immutable", true, "binaryData", "box-init", content);
	struct kube_request look = { .path = path }, make = { .method = "POST", .path = collection, .body = wanted };
	json_t *found = kube_call(&look, error);

	if (look.status != 404)
		return found;
	g_clear_error(error);
	found = kube_call(&make, error);
	if (make.status != 409)
		return found;
	g_clear_error(error);
	return kube_call(&look, error);
}

char *program_publish(const char *architecture, GError **error)
{
	g_autofree char *content = read_as_base64(architecture, error);

	if (!content)
		return NULL;
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, content, -1);
	g_autofree char *name = g_strdup_printf("box-init-%.20s", digest);
	json_auto_t *found = find_or_make(name, content, error);

	if (!found) {
		g_prefix_error(error, "cannot give box-init to the cluster: ");
		return NULL;
	}
	if (box_json_bool(found, "immutable") &&
	    g_strcmp0(box_json_string(json_object_get(found, "binaryData"), "box-init"), content) == 0)
		return g_steal_pointer(&name);
	box_fail(error, BOX_BACKEND_UNAVAILABLE, "delete it, and box will make it again",
		 "the ConfigMap %s in the namespace %s is not the one that box made", name, kube_namespace());
	return NULL;
}
