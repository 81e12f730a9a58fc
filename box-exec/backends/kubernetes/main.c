/* box-exec-kubernetes: the life of one pod, from its creation to its deletion. */
#include "box-exec/backends/kubernetes/api/client.h"
#include "box-exec/backends/kubernetes/api/rights.h"
#include "box-exec/backends/kubernetes/api/stream.h"
#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/leftovers.h"
#include "box-exec/backends/kubernetes/manifest.h"
#include "box-exec/backends/kubernetes/pod.h"
#include "box-exec/backends/kubernetes/program.h"
#include "box-exec/backends/kubernetes/vetting.h"
#include "box-exec/backends/remote/remote.h"
#include "common/base/json.h"
#include "common/spec/secrets.h"

#include <curl/curl.h>
#include <malloc.h>
#include <sys/stat.h>

/* They are checked at each start, since the want of `delete` would otherwise show only as pods left behind. */
static const struct kube_right rights[] = {
	{ "create", "pods", NULL },      { "get", "pods", NULL },          { "list", "pods", NULL },
	{ "watch", "pods", NULL },       { "delete", "pods", NULL },       { "create", "pods/exec", NULL },
	{ "get", "pods/exec", NULL },    { "create", "configmaps", NULL }, { "get", "configmaps", NULL },
	{ "patch", "configmaps", NULL }, { "list", "events", NULL },       { 0 },
};

static json_t *admitted;
static struct kube_stream *stream;

/* Returns the cluster's complaint about it, or NULL. */
static char *finish_stream(void)
{
	return stream ? kube_stream_finish(g_steal_pointer(&stream)) : NULL;
}

static int connect_to_init(const char *const *arguments, GError **error)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	int socket = -1;

	g_free(finish_stream());
	if (pod_is_over()) {
		pod_explain_loss(error);
		return -1;
	}
	g_strv_builder_add(builder, POD_INIT);
	g_strv_builder_addv(builder, (const char **)arguments);
	g_auto(GStrv) argv = g_strv_builder_end(builder);
	struct kube_process process = { field_text(admitted, "metadata.name"), POD_CONTAINER, (const char *const *)argv,
					POD_LEASE_SEC };

	stream = kube_stream_open(&process, &socket, error);
	return stream ? socket : -1;
}

static bool open_cluster(GError **error)
{
	const struct box_spec *spec = provider.spec;

	/* The current context may be for any cluster at all, and its plugin may open a browser. */
	if (spec->trial)
		return box_fail(error, BOX_NOT_TRIED, "to try it, run `box doctor --backend kubernetes`",
				"box looks for a cluster only when you name this backend");
	return kube_open(box_json_string(spec->settings, "kubernetes.context"),
			 box_json_string(spec->settings, "kubernetes.namespace"), remote_cancel_fd(), error);
}

static bool add_program(json_t *manifest, GError **error)
{
	const char *architecture = box_json_string(field(manifest, "spec.nodeSelector"), POD_ARCHITECTURE);
	const char *name = program_find(architecture ?: program_own_architecture(), error);

	json_object_set_new(field(manifest, "spec.volumes.configMap"), "name", box_json_text(name));
	return name;
}

static bool create_pod(GError **error)
{
	g_autofree char *id = g_ascii_strdown(provider.id, -1), *name = g_strconcat("box-", id, NULL);
	json_auto_t *essentials = manifest_essentials(name), *manifest = manifest_new(name, error);

	if (!manifest || !vetting_check(manifest, essentials, "box.kubernetes.pod_template", error) ||
	    !kube_check_rights(rights, error) || !add_program(manifest, error))
		return false;
	admitted = pod_create(manifest, error);
	/* Clusters rewrite the names of images, to those of their mirrors or to digests. */
	json_object_del(json_array_get(field(essentials, "spec.containers"), 0), "image");
	return admitted && vetting_check(admitted, essentials, "the cluster's admission", error) &&
	       program_publish(admitted, error);
}

static guint32 id_of(const char *key)
{
	const json_t *own = json_object_get(field(admitted, "spec.containers.securityContext"), key);

	return (guint32)json_integer_value(own ?: json_object_get(field(admitted, "spec.securityContext"), key));
}

/* Commands have the user id of box-init, which writes the copies. Their changes to these do not come back. */
static void describe_mount(bool writable)
{
	if (!writable)
		provider_unenforced("read_only");
}

/* The keeper fills the directory after the start, and it is copied before the first command like any other. */
static bool add_trust(GError **error)
{
	g_autofree char *source = g_build_filename(provider.scratch_path, BOX_TRUST_DIRECTORY, NULL);

	if (!provider.spec->secrets)
		return true;
	box_spec_set_mount(provider.spec, &(struct box_mount){ source, BOX_TRUST_DIRECTORY_INSIDE, false });
	return mkdir(source, 0755) == 0 || box_fail_errno(error, "cannot make %s", source);
}

static bool reach_init(GError **error)
{
	struct remote_sandbox sandbox = { .name = "the pod",
					  .lease_sec = POD_LEASE_SEC,
					  .uid = id_of("runAsUser"),
					  .gid = id_of("runAsGroup"),
					  .lingers = true,
					  .connect = connect_to_init };

	if (remote_start(&sandbox, error))
		return true;
	g_autofree char *complaint = finish_stream();

	if (complaint)
		g_prefix_error(error, "the cluster could not run box-init (%s): ", complaint);
	return false;
}

static bool start(GError **error)
{
	if (!open_cluster(error) || !remote_check(error) || !create_pod(error))
		return false;
	leftovers_remove(admitted);
	vetting_describe(admitted);
	describe_mount(provider.spec->workspace_writable);
	for (guint i = 0; i < provider.spec->mounts->len; i++)
		describe_mount(((const struct box_mount *)provider.spec->mounts->pdata[i])->writable);
	bool started = add_trust(error) && pod_await_running(error) && reach_init(error);

	/* The session may idle for hours, and this thread's next request is its last. */
	box_fetch_disconnect();
	program_forget();
	malloc_trim(0);
	return started;
}

static bool add_mount(const struct box_mount *mount, GError **error)
{
	if (!manifest_check_mount(admitted, mount, error) || !remote_add_mount(mount, error))
		return false;
	describe_mount(mount->writable);
	return true;
}

int main(void)
{
	static const struct provider_operations operations = { start, add_mount, .prepare = remote_prepare,
							       .explain_loss = pod_explain_loss };

	if (!provider_begin("box-exec-kubernetes"))
		return 2;
	umask(0); /* modes come from the sandbox */
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return 1;
	remote_serve(&operations);
	g_free(finish_stream());
	pod_delete();
	program_forget();
	json_decref(admitted);
	kube_close();
	provider_end();
	return 0;
}
