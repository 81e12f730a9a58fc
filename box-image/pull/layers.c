#include "box-image/pull/layers.h"

#include "box-image/pull/download.h"
#include "common/base/json.h"

enum {
	AT_ONCE = 4,
	PROGRESS_USEC = 200000,
};

struct work {
	struct registry *registry;
	struct store *store;
	struct download *downloads;
	int count, next;
	GAsyncQueue *ended; /* of threads */
	GError *failure;    /* the first, of which any others are the result */
};

static void *work_through(void *user)
{
	struct work *work = user;
	g_autoptr(GError) error = NULL;

	for (int i; !error && (i = g_atomic_int_add(&work->next, 1)) < work->count;)
		if (registry_pause(work->registry, 0, &error))
			download_layer(work->registry, work->store, &work->downloads[i], &error);
	if (error && g_atomic_pointer_compare_and_exchange(&work->failure, NULL, error)) {
		error = NULL;
		registry_cancel(work->registry);
	}
	g_async_queue_push(work->ended, g_thread_self());
	return NULL;
}

static void report(const struct work *work, layers_progress *progress, void *user)
{
	gint64 received = 0, total = 0;

	for (int i = 0; i < work->count; i++) {
		received += work->downloads[i].received;
		total += MIN(work->downloads[i].size, G_MAXINT64 / work->count);
	}
	progress(user, received, total);
}

bool layers_obtain(struct registry *registry, struct store *store, const json_t *layers, const json_t *diff_ids,
		   layers_progress *progress, void *user, GError **error)
{
	g_autofree struct download *downloads = g_new0(struct download, json_array_size(layers));
	g_autoptr(GAsyncQueue) ended = g_async_queue_new();
	struct work work = { registry, store, downloads, .ended = ended };

	for (size_t i = 0; i < json_array_size(layers); i++) {
		const json_t *layer = json_array_get(layers, i);
		const char *diff_id = json_string_value(json_array_get(diff_ids, i));

		if (!store_has_layer(store, diff_id))
			downloads[work.count++] = (struct download){ .digest = box_json_string(layer, "digest"),
								     .diff_id = diff_id,
								     .size = box_json_int(layer, "size") };
	}
	int running = MIN(work.count, AT_ONCE);

	for (int i = 0; i < running; i++)
		g_thread_new("pull", work_through, &work);
	while (running > 0) {
		report(&work, progress, user);
		GThread *thread = g_async_queue_timeout_pop(ended, PROGRESS_USEC);

		if (thread) {
			g_thread_join(thread);
			running--;
		}
	}
	if (work.failure)
		g_propagate_error(error, work.failure);
	return !work.failure;
}
