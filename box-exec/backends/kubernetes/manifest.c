#include "box-exec/backends/kubernetes/manifest.h"

#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/program.h"
#include "box-exec/backends/kubernetes/template.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/secrets.h"

enum {
	USER_ID = 1000,
	/* Most sessions wait most of the time, so the scheduler is asked for less than the limits. */
	REQUESTED_MILLICPUS = 50,
	REQUESTED_MEMORY_MB = 128,
	/* What cannot be read cannot be traced either, from its first instruction on. */
	INIT_MODE = 0111,
};

static const char *setting(const char *key)
{
	const char *value = box_json_string(provider.spec->settings, key);

	return value && *value ? value : NULL;
}

/* clang-format off */
static json_t *essential_container(void)
{
	return json_pack("{ss ss s[s s o s] s{sb sb sb sb s{s[s]}}}",
		"name", POD_CONTAINER,
		"image", provider.spec->image ?: BOX_DEFAULT_IMAGE,
		"command", POD_INIT, "--remote", json_sprintf("%d", POD_LEASE_SEC), "--container",
		"securityContext",
			"runAsNonRoot", true,
			"privileged", false,
			"allowPrivilegeEscalation", false,
			"readOnlyRootFilesystem", true,
			"capabilities", "drop", "ALL");
}

json_t *manifest_essentials(const char *name)
{
	return json_pack("{ss ss s{ss s{ss}} s{ss sb sb sb sb sb sb ss* ss* s[o]}}",
		"apiVersion", "v1",
		"kind", "Pod",
		"metadata", "name", name, "labels", POD_LABEL, POD_LABEL_VALUE,
		"spec",
			"restartPolicy", "Never",
			"automountServiceAccountToken", false,
			"enableServiceLinks", false,
			"hostNetwork", false,
			"hostPID", false,
			"hostIPC", false,
			"shareProcessNamespace", false,
			"runtimeClassName", setting("kubernetes.runtime_class"),
			"serviceAccountName", setting("kubernetes.service_account"),
			"containers", essential_container());
}

static json_t *default_spec(void)
{
	return json_pack("{ss si s{ss ss} s{si si s{ss}} s[{ss s{si}} {ss s{ss}}]}",
		"hostname", "box",
		"terminationGracePeriodSeconds", 1,
		"nodeSelector", "kubernetes.io/os", "linux", POD_ARCHITECTURE, program_own_architecture(),
		"securityContext", "runAsUser", USER_ID, "runAsGroup", USER_ID, "seccompProfile", "type", "RuntimeDefault",
		"volumes",
			"name", POD_VOLUME_PREFIX "init", "configMap", "defaultMode", INIT_MODE,
			"name", POD_VOLUME_PREFIX "shm", "emptyDir", "medium", "Memory");
}

static json_t *new_resources(const struct box_spec *spec)
{
	int millicpus = (int)(spec->cpus * 1000 + 0.5);

	return json_pack("{s{so so so*} s{so so ss*}}",
		"limits",
			"cpu", json_sprintf("%dm", millicpus),
			"memory", json_sprintf("%dMi", (int)spec->memory_mb),
			"ephemeral-storage", spec->disk_mb ? json_sprintf("%dMi", (int)spec->disk_mb) : NULL,
		"requests",
			"cpu", json_sprintf("%dm", MIN(millicpus, REQUESTED_MILLICPUS)),
			"memory", json_sprintf("%dMi", (int)MIN(spec->memory_mb, REQUESTED_MEMORY_MB)),
			"ephemeral-storage", spec->disk_mb ? "1Mi" : NULL);
}

static json_t *new_environment(void)
{
	static const char *const variables[][2] = {
		{ "HOME", BOX_HOME }, { "USER", "box" }, { "LOGNAME", "box" }, { "LANG", "C.UTF-8" },
		{ "PYTHONUNBUFFERED", "1" },
		/* The top of a volume is root's, and git refuses a repository that is another user's. */
		{ "GIT_CONFIG_COUNT", "1" }, { "GIT_CONFIG_KEY_0", "safe.directory" }, { "GIT_CONFIG_VALUE_0", "*" },
	};
	json_t *env = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
		json_array_append_new(env, json_pack("{ss ss}", "name", variables[i][0], "value", variables[i][1]));
	return env;
}

static json_t *default_container(void)
{
	return json_pack("{ss ss ss so so s[{ss ss sb} {ss ss}]}",
		"imagePullPolicy", "IfNotPresent",
		"workingDir", "/",
		"terminationMessagePolicy", "FallbackToLogsOnError",
		"env", new_environment(),
		"resources", new_resources(provider.spec),
		"volumeMounts",
			"name", POD_VOLUME_PREFIX "init", "mountPath", POD_INIT_DIRECTORY, "readOnly", true,
			"name", POD_VOLUME_PREFIX "shm", "mountPath", "/dev/shm");
}
/* clang-format on */

static bool has_volume_for(const json_t *pod, const char *target)
{
	json_t *mounts = field(pod, "spec.containers.volumeMounts"), *mount;
	size_t i;

	json_array_foreach (mounts, i, mount)
		if (g_str_has_prefix(field_text(mount, "name"), POD_VOLUME_PREFIX) &&
		    !box_json_bool(mount, "readOnly") && box_path_beneath(target, field_text(mount, "mountPath")))
			return true;
	return false;
}

static void add_volume(json_t *pod, const char *target)
{
	json_t *volumes = field(pod, "spec.volumes");
	json_auto_t *name = json_sprintf(POD_VOLUME_PREFIX "%zu", json_array_size(volumes));

	if (has_volume_for(pod, target))
		return;
	json_array_append_new(volumes, json_pack("{sO s{}}", "name", name, "emptyDir"));
	json_array_append_new(field(pod, "spec.containers.volumeMounts"),
			      json_pack("{sO so}", "name", name, "mountPath", box_json_text(target)));
}

bool manifest_check_mount(const json_t *pod, const struct box_mount *mount, GError **error)
{
	return has_volume_for(pod, mount->target) ||
	       box_fail(error, BOX_BAD_MOUNT,
			"choose a target beneath the workspace, /tmp or " BOX_HOME
			", or mount a directory with a session's first command",
			"cannot mount %s at %s: a pod has volumes only for the directories that it started with",
			mount->source, mount->target);
}

static bool add_volumes(json_t *pod, GError **error)
{
	const struct box_spec *spec = provider.spec;

	add_volume(pod, "/tmp");
	add_volume(pod, "/var/tmp");
	add_volume(pod, BOX_HOME);
	add_volume(pod, spec->workspace_target);
	/* LangBot mounts these into sessions that already run. */
	add_volume(pod, "/opt/langbot-artifacts");
	if (spec->secrets)
		add_volume(pod, BOX_TRUST_DIRECTORY_INSIDE);
	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];

		if (!g_file_test(mount->source, G_FILE_TEST_IS_REGULAR))
			add_volume(pod, mount->target);
		if (!manifest_check_mount(pod, mount, error))
			return false;
	}
	return true;
}

json_t *manifest_new(const char *name, GError **error)
{
	json_auto_t *pod = manifest_essentials(name);
	json_t *spec = field(pod, "spec");
	const char *template = setting("kubernetes.pod_template");

	json_object_update_new(spec, default_spec());
	json_object_update_new(json_array_get(field(spec, "containers"), 0), default_container());
	/* Names are the gateway's to resolve, and the cluster's DNS would carry data out. */
	if (provider.spec->network_mode != BOX_NETWORK_ON)
		json_object_update_new(spec, json_pack("{ss s{s[s] s[{ss}]}}", "dnsPolicy", "None", "dnsConfig",
						       "nameservers", "127.0.0.1", "options", "name", "use-vc"));
	if (!add_volumes(pod, error) || (template && !template_apply(template, pod, error)))
		return NULL;
	return g_steal_pointer(&pod);
}
