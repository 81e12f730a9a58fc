#include "box-exec/backends/kubernetes/leftovers.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/manifest.h"

enum {
	/* Each start leaves at most one, so this many soon catch up. */
	MOST_PER_START = 16,
	PATIENCE_SEC = 5,
	/* No box waits as long for a pod to start. */
	ABANDONED_MINUTES = 15,
};

static gint64 creation_time(const json_t *pod)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(field_text(pod, "metadata.creationTimestamp"), NULL);

	return time ? g_date_time_to_unix(time) : 0;
}

/* An owner who is still there has seen the end through its watch, and needs the record no more. */
void leftovers_remove(const json_t *own)
{
	gint64 made_before = creation_time(own) - ABANDONED_MINUTES * 60L;
	g_autofree char *query = kube_path("pods?limit=%d&labelSelector=" POD_LABEL "%%3D" POD_LABEL_VALUE
					   "&fieldSelector=status.phase!%%3DRunning",
					   MOST_PER_START);
	json_auto_t *list = kube_call(&(struct kube_request){ .path = query, .patience_sec = PATIENCE_SEC }, NULL);
	json_t *pods = field(list, "items"), *pod;
	size_t i;

	json_array_foreach (pods, i, pod) {
		g_autofree char *path = kube_path("pods/%s", field_text(pod, "metadata.name"));
		struct kube_request request = { "DELETE", path, .patience_sec = PATIENCE_SEC };

		if (g_str_equal(field_text(pod, "status.phase"), "Pending") && creation_time(pod) >= made_before)
			continue;
		json_decref(kube_call(&request, NULL));
		if (!request.status)
			return;
	}
}
