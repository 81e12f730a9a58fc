#include "box-exec/backends/kubernetes/pod.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "box-exec/backends/kubernetes/api/watch.h"
#include "box-exec/backends/kubernetes/field.h"
#include "box-exec/backends/kubernetes/manifest.h"
#include "box-exec/backends/kubernetes/program.h"
#include "box-exec/backends/kubernetes/status.h"
#include "box-exec/backends/remote/remote.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
	TICK_US = 200000,
	NOTICE_SEC = 2,
	LATE_SEC = 20, /* an autoscaler has answered by then */
	START_SEC = 600,
	EXPLANATION_SEC = 15, /* the kubelet takes a few seconds to report an end */
	DELETION_SEC = 15,    /* the keeper waits a minute for the last changes to files and for this */
};

static struct {
	char *name;
	GThread *watcher;
	int stop;
	GMutex lock;
	GCond changed;
	/* These are under the lock. */
	json_t *state;
	bool over;
	GError *watch_failure;
} pod;

static bool on_change(void *user G_GNUC_UNUSED, const json_t *object, bool gone)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&pod.lock);

	if (object) {
		json_decref(pod.state);
		pod.state = json_deep_copy(object);
	}
	pod.over = gone || status_is_over(object);
	g_cond_broadcast(&pod.changed);
	if (pod.over)
		remote_give_up();
	return !pod.over;
}

static void *watch(void *user G_GNUC_UNUSED)
{
	g_autofree char *path = kube_path("pods"), *selector = g_strconcat("metadata.name=", pod.name, NULL);
	GError *failure = NULL;

	kube_watch(&(struct kube_watch){ path, selector, on_change, .stop = &pod.stop }, &failure);
	g_mutex_lock(&pod.lock);
	pod.watch_failure = failure;
	g_mutex_unlock(&pod.lock);
	return NULL;
}

static void explain_refusal(GError **error)
{
	g_prefix_error(error, "the cluster refuses the pod: ");
	if (strstr((*error)->message, "exceeded quota"))
		box_refine(error, BOX_CAPACITY, "stop other sessions, or raise the namespace's ResourceQuota");
	else if (box_error_is(*error, BOX_PERMISSION_DENIED) || box_error_is(*error, BOX_BAD_ARGUMENT))
		box_refine(error, BOX_BACKEND_UNAVAILABLE,
			   "check the settings in box.kubernetes, and the sandbox's limits");
}

json_t *pod_create(const json_t *manifest, GError **error)
{
	const char *name = field_text(manifest, "metadata.name");
	/* Otherwise a misspelt field of the template would be dropped in silence. */
	g_autofree char *collection = kube_path("pods?fieldValidation=Strict"), *path = kube_path("pods/%s", name);
	struct kube_request request = { .method = "POST", .path = collection, .body = manifest };
	json_t *admitted = kube_call(&request, error);

	if (request.doubtful || request.status < 400 || request.status >= 500)
		pod.name = g_strdup(name);
	if (request.doubtful && request.status == 409) {
		g_clear_error(error);
		admitted = kube_call(&(struct kube_request){ .path = path }, error);
	}
	if (!admitted) {
		explain_refusal(error);
		return NULL;
	}
	pod.state = json_deep_copy(admitted);
	pod.stop = eventfd(0, EFD_CLOEXEC);
	pod.watcher = g_thread_new("watch", watch, NULL);
	return admitted;
}

/* The pod's state after a change or a tick; or NULL, with the cause, if there will be no other. */
static json_t *await_change(GError **error)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&pod.lock);

	if (!pod.over && !status_is_running(pod.state))
		g_cond_wait_until(&pod.changed, &pod.lock, g_get_monotonic_time() + TICK_US);
	if (pod.over)
		status_explain_end(pod.state, error);
	else if (pod.watch_failure)
		*error = g_error_copy(pod.watch_failure);
	else
		return json_deep_copy(pod.state);
	g_prefix_error(error, "the sandbox did not start: ");
	box_refine(error, BOX_BACKEND_UNAVAILABLE, "check the cluster with `box doctor`");
	return NULL;
}

static json_t *list_events(void)
{
	g_autofree char *path = kube_path("events?fieldSelector=involvedObject.name%%3D%s", pod.name);
	json_auto_t *list = kube_call(&(struct kube_request){ .path = path, .patience_sec = LATE_SEC }, NULL);

	return json_incref(field(list, "items")) ?: json_array();
}

bool pod_await_running(GError **error)
{
	g_autoptr(GTimer) timer = g_timer_new();

	for (int looks = 1, notices = 0;;) {
		json_auto_t *state = await_change(error);
		double seconds = g_timer_elapsed(timer, NULL);

		if (!state || status_is_running(state))
			return state;
		json_auto_t *events = seconds > looks * LATE_SEC ? list_events() : NULL;
		g_autofree char *progress = status_progress(state);

		looks += events != NULL;
		if (!status_check_start(state, events, error) || (events && !program_restore(state, error)))
			return false;
		if (seconds > START_SEC || provider_is_abandoned())
			return box_fail(error, BOX_BACKEND_UNAVAILABLE, "see `kubectl get events`",
					"after %.0f s the pod is still %s", seconds, progress);
		if (seconds > (notices + 1) * NOTICE_SEC) {
			provider_notice("%s", progress);
			notices++;
		}
	}
}

bool pod_is_over(void)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&pod.lock);

	return pod.over;
}

void pod_explain_loss(GError **error)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&pod.lock);
	gint64 deadline = g_get_monotonic_time() + EXPLANATION_SEC * G_TIME_SPAN_SECOND;

	while (!pod.over && g_cond_wait_until(&pod.changed, &pod.lock, deadline))
		;
	if (pod.over)
		status_explain_end(pod.state, error);
	else
		box_fail(error, BOX_SESSION_LOST, "once the cluster is back, the next command starts a new one",
			 "its pod cannot be reached through %s, and ends by itself within %d s", kube_server(),
			 POD_LEASE_SEC);
}

void pod_delete(void)
{
	if (!pod.name)
		return;
	g_autofree char *path = kube_path("pods/%s?gracePeriodSeconds=0", pod.name);
	struct kube_request request = { "DELETE", path, .patience_sec = DELETION_SEC, .cleans_up = true };

	if (pod.watcher) {
		eventfd_write(pod.stop, 1);
		g_thread_join(pod.watcher);
		close(pod.stop);
	}
	json_decref(kube_call(&request, NULL));
	g_clear_pointer(&pod.state, json_decref);
	g_clear_pointer(&pod.name, g_free);
	g_clear_error(&pod.watch_failure);
}
