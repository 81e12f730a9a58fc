#include "box-exec/backends/kubernetes/vetting.h"

#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/manifest.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"

#define UNFILTERED "that would run outside the sandbox's filters"
#define UNRESTRICTED "that would give commands more rights"
#define FIX "take it out of box.kubernetes.pod_template, or exempt box's pods from the cluster's policy that adds it"

static const struct {
	const char *path, *why;
} forbidden[] = {
	{ "metadata.finalizers", "the pod would be left behind" },
	{ "spec.initContainers", UNFILTERED },
	{ "spec.ephemeralContainers", UNFILTERED },
	{ "spec.containers.args", "box-init takes only box's arguments" },
	{ "spec.containers.lifecycle", UNFILTERED },
	{ "spec.containers.livenessProbe", UNFILTERED },
	{ "spec.containers.readinessProbe", UNFILTERED },
	{ "spec.containers.startupProbe", UNFILTERED },
	{ "spec.containers.restartPolicy", "the pod could not end by itself" },
	{ "spec.containers.ports.hostPort", "that would open the node's port" },
	{ "spec.containers.volumeDevices", UNRESTRICTED },
	{ "spec.containers.securityContext.capabilities.add", UNRESTRICTED },
	{ "spec.containers.securityContext.procMount", UNRESTRICTED },
	{ "spec.containers.securityContext.seLinuxOptions.type", UNRESTRICTED },
	{ "spec.securityContext.seLinuxOptions.type", UNRESTRICTED },
	{ "spec.securityContext.sysctls", UNRESTRICTED },
	{ "spec.volumes.hostPath", "that would show the node's files" },
	{ "spec.volumes.projected.sources.serviceAccountToken", "commands would have the token" },
};

/* The path of the first essential that `value` lacks, or NULL. The API server leaves out what is false. */
static char *find_change(const json_t *value, const json_t *essential, const char *path)
{
	const char *key;
	json_t *inner;

	if (json_is_object(json_array_get(essential, 0)))
		return json_array_size(value) == 1
			       ? find_change(json_array_get(value, 0), json_array_get(essential, 0), path)
			       : g_strdup(path);
	if (!json_is_object(essential)) {
		bool left_out = !value && json_is_false(essential) && g_str_has_prefix(path, "spec.host");

		return left_out || json_equal(value, essential) ? NULL : g_strdup(path);
	}
	json_object_foreach ((json_t *)essential, key, inner) {
		g_autofree char *longer = g_strconcat(path, *path ? "." : "", key, NULL);
		char *change = find_change(json_object_get(value, key), inner, longer);

		if (change)
			return change;
	}
	return NULL;
}

static const char *find_unconfined(const json_t *pod)
{
	static const char *const profiles[] = { "spec.securityContext.seccompProfile.type",
						"spec.securityContext.appArmorProfile.type",
						"spec.containers.securityContext.seccompProfile.type",
						"spec.containers.securityContext.appArmorProfile.type" };
	const char *annotation = box_json_string(field(pod, "metadata.annotations"),
						 "container.apparmor.security.beta.kubernetes.io/" POD_CONTAINER);

	for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++)
		if (g_str_equal(field_text(pod, profiles[i]), "Unconfined"))
			return profiles[i];
	if (!field(pod, profiles[0]))
		return profiles[0];
	return g_strcmp0(annotation, "unconfined") == 0 ? "metadata.annotations" : NULL;
}

/* box-init is run again for each connection, and a command must be able neither to replace it nor to trace it. */
static const char *find_exposed_init(const json_t *pod)
{
	json_t *mounts = field(pod, "spec.containers.volumeMounts"), *mount;
	size_t i, count = 0;

	json_array_foreach (mounts, i, mount) {
		g_autofree char *path = g_canonicalize_filename(field_text(mount, "mountPath"), "/");

		count += box_path_beneath(path, POD_INIT_DIRECTORY) != NULL;
	}
	if (count != 1 || !field_pick(mounts, "name", POD_VOLUME_PREFIX "init"))
		return "spec.containers.volumeMounts";
	if (!field(field_pick(field(pod, "spec.volumes"), "name", POD_VOLUME_PREFIX "init"), "configMap"))
		return "spec.volumes";
	/* The kubelet makes every file of a volume readable to that group. */
	if (provider.spec->network_mode != BOX_NETWORK_ON && field(pod, "spec.securityContext.fsGroup"))
		return "spec.securityContext.fsGroup";
	return NULL;
}

static bool refuse(const char *author, const char *path, const char *why, GError **error)
{
	return !path || box_fail(error, BOX_BAD_CONFIG, FIX, "%s may not change the pod's %s: %s", author, path, why);
}

bool vetting_check(const json_t *pod, const json_t *essentials, const char *author, GError **error)
{
	g_autofree char *change = find_change(pod, essentials, "");

	for (size_t i = 0; i < G_N_ELEMENTS(forbidden); i++)
		if (field(pod, forbidden[i].path))
			return refuse(author, forbidden[i].path, forbidden[i].why, error);
	return refuse(author, change, "box sets that itself", error) &&
	       refuse(author, find_unconfined(pod), UNRESTRICTED, error) &&
	       refuse(author, find_exposed_init(pod), "commands could take over box-init", error);
}

/* A quantity as the API server writes it, such as "1500m", "2Gi" or "1e3". */
static double parse_quantity(const char *text)
{
	static const char powers[] = "KMGTPE";
	char *unit;
	double number = g_ascii_strtod(text, &unit);
	const char *power = *unit ? strchr(powers, *unit == 'k' ? 'K' : *unit) : NULL;

	for (const char *step = powers; power && step <= power; step++)
		number *= unit[1] == 'i' ? 1024 : 1000;
	return *unit == 'm' ? number / 1000 : number;
}

static void describe_limit(const json_t *pod, const char *limit, const char *resource, double wanted, const char *means)
{
	const char *text = field_text(field(pod, "spec.containers.resources.limits"), resource);
	double ratio = parse_quantity(text) / wanted;
	g_autofree char *problem = g_strdup_printf("the pod's limit on %s is %s, which is not the sandbox's", resource,
						   *text ? text : "gone");

	provider_set_limit(limit, ratio > 0 && ratio < 1.0001 ? means : NULL);
	if (ratio < 0.9999 || ratio >= 1.0001)
		provider_warn(problem, FIX);
}

static void describe_volumes(const json_t *pod)
{
	json_t *volumes = field(pod, "spec.volumes"), *volume;
	size_t i;

	json_array_foreach (volumes, i, volume) {
		g_autofree char *problem = g_strdup_printf(
			"the pod has the volume %s, whose files box does not control", field_text(volume, "name"));

		if (field(volume, "emptyDir") || field(volume, "configMap") || field(volume, "downwardAPI"))
			continue;
		provider_unenforced("filesystem");
		provider_warn(problem, FIX);
		if (provider.spec->disk_mb)
			provider_set_limit("disk", NULL);
	}
}

void vetting_describe(const json_t *pod)
{
	const struct box_spec *spec = provider.spec;

	describe_limit(pod, "memory", "memory", (double)(spec->memory_mb << 20), "the pod's limit");
	describe_limit(pod, "cpus", "cpu", (int)(spec->cpus * 1000 + 0.5) / 1000.0, "the pod's limit");
	if (spec->disk_mb)
		describe_limit(pod, "disk", "ephemeral-storage", (double)(spec->disk_mb << 20),
			       "the pod's limit, past which the kubelet evicts it");
	provider_set_limit("pids", NULL);
	provider_warn("a pod has no limit on processes of its own", "set podPidsLimit for the nodes' kubelets");
	describe_volumes(pod);
}
