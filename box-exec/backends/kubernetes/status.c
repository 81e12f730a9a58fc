#include "box-exec/backends/kubernetes/status.h"

#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/program.h"
#include "common/base/json.h"

#define NEW_POD_HINT "the next command starts a new one"

enum {
	TRIES_OF_THE_KUBELET = 3
};

static const json_t *container_state(const json_t *pod, const char *state)
{
	return json_object_get(field(pod, "status.containerStatuses.state"), state);
}

static const json_t *condition(const json_t *pod, const char *type)
{
	return field_pick(field(pod, "status.conditions"), "type", type);
}

bool status_is_running(const json_t *pod)
{
	return container_state(pod, "running");
}

bool status_is_over(const json_t *pod)
{
	const char *phase = field_text(pod, "status.phase");

	return container_state(pod, "terminated") || g_str_equal(phase, "Failed") || g_str_equal(phase, "Succeeded");
}

void status_explain_end(const json_t *pod, GError **error)
{
	const json_t *end = container_state(pod, "terminated"), *disruption = condition(pod, "DisruptionTarget");
	const char *reason = field_text(pod, "status.reason"), *message = field_text(pod, "status.message");
	bool over_disk = strstr(message, "ephemeral local storage");
	bool over_memory = g_str_equal(field_text(end, "reason"), "OOMKilled");

	if (g_str_equal(reason, "Evicted"))
		box_fail(error, BOX_SESSION_LOST, over_disk ? "raise it with --disk" : NEW_POD_HINT,
			 "its pod was evicted: %s", message);
	else if (g_str_equal(field_text(disruption, "status"), "True"))
		box_fail(error, BOX_SESSION_LOST, NEW_POD_HINT, "its pod was evicted: %s",
			 field_text(disruption, "message"));
	else if (*reason)
		box_fail(error, BOX_SESSION_LOST, NEW_POD_HINT, "its node has ended the pod (%s): %s", reason, message);
	else if (over_memory)
		box_fail(error, BOX_SESSION_LOST, "raise it with --memory",
			 "its pod ran out of memory and was killed (OOMKilled); the limit is %s",
			 field_text(pod, "spec.containers.resources.limits.memory"));
	else if (!end || field(pod, "metadata.deletionTimestamp"))
		box_fail(error, BOX_SESSION_LOST, NEW_POD_HINT, "its pod was deleted");
	else if (box_json_int(end, "exitCode") == 0)
		box_fail(error, BOX_SESSION_LOST, NEW_POD_HINT,
			 "its pod has ended by itself, having lost touch with box");
	else
		box_fail(error, BOX_SESSION_LOST, NEW_POD_HINT, "box-init has ended with status %d (%s) %s",
			 (int)box_json_int(end, "exitCode"), field_text(end, "reason"), field_text(end, "message"));
	g_strchomp((*error)->message);
	box_error_blame(error, over_disk ? "disk" : over_memory ? "memory" : NULL);
}

char *status_progress(const json_t *pod)
{
	if (field(pod, "spec.nodeName"))
		return g_strdup_printf("starting %s on the node %s", field_text(pod, "spec.containers.image"),
				       field_text(pod, "spec.nodeName"));
	return g_strchomp(
		g_strdup_printf("waiting for a node. %s", field_text(condition(pod, "PodScheduled"), "message")));
}

static bool check_container(const json_t *pod, GError **error)
{
	const json_t *waiting = container_state(pod, "waiting");
	const char *reason = field_text(waiting, "reason"), *message = field_text(waiting, "message");

	/* In a burst of starts the kubelet puts some pulls off. */
	if (strstr(reason, "Image") && !strstr(message, "QPS exceeded"))
		return box_fail(error, BOX_BAD_IMAGE,
				"check its name; a private one needs imagePullSecrets in box.kubernetes.pod_template",
				"the node cannot pull the image %s (%s): %s", field_text(pod, "spec.containers.image"),
				reason, message);
	return !g_str_has_suffix(reason, "Error") ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "check the image and box.kubernetes.pod_template",
			"the pod's container cannot be made (%s): %s", reason, message);
}

static bool check_room(const json_t *pod, const json_t *events, GError **error)
{
	const json_t *scheduled = condition(pod, "PodScheduled");
	const char *message = field_text(scheduled, "message");

	/* The scheduler, the cluster autoscaler and Karpenter say so in these ways when they are making room. */
	if (!g_str_equal(field_text(scheduled, "reason"), "Unschedulable") || field(pod, "status.nominatedNodeName") ||
	    field_pick(events, "reason", "TriggeredScaleUp") || field_pick(events, "reason", "Nominated"))
		return true;
	if (strstr(message, "selector") && !strstr(message, "Insufficient"))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE,
				"for nodes of another architecture than box's, set the nodeSelector kubernetes.io/arch "
				"in box.kubernetes.pod_template",
				"no node suits the pod: %s", message);
	return box_fail(error, BOX_CAPACITY, "stop other sessions, or add a node",
			"the cluster has no room for the pod: %s", message);
}

static bool check_node(const json_t *events, GError **error)
{
	json_t *event;
	size_t i;

	json_array_foreach (events, i, event) {
		const char *reason = field_text(event, "reason"), *message = field_text(event, "message");

		/* A busy kubelet is slow to fetch a ConfigMap, and box makes its own again if that has gone. */
		if (strstr(message, "failed to sync") ||
		    g_pattern_match_simple("*\"" PROGRAM_PREFIX "*\" not found*", message))
			continue;
		if ((g_str_equal(reason, "FailedCreatePodSandBox") || g_str_equal(reason, "FailedMount")) &&
		    box_json_int(event, "count") >= TRIES_OF_THE_KUBELET)
			return box_fail(error, BOX_BACKEND_UNAVAILABLE,
					"check box.kubernetes.runtime_class, box.kubernetes.pod_template and the node",
					"the node cannot set up the pod (%s): %s", reason, message);
	}
	return true;
}

bool status_check_start(const json_t *pod, const json_t *events, GError **error)
{
	return check_container(pod, error) &&
	       (!events || (check_room(pod, events, error) && check_node(events, error)));
}
