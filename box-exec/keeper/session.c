#include "box-exec/keeper/session.h"

#include "box-exec/keeper/listener.h"
#include "box-exec/keeper/network.h"
#include "box-exec/keeper/quota.h"
#include "box-exec/keeper/state.h"
#include "common/client/keeper.h"
#include "common/client/session-record.h"
#include "common/images/entry-point.h"

#include <sys/stat.h>

enum {
	/* A long build is to finish, but a server that a model has forgotten is not to run for ever. */
	BACKGROUND_PATIENCE = 12
};

static guint idle_timer;

bool session_has_record(void)
{
	return listener_name() && keeper.sandbox.spec->recorded;
}

/* A session that box named loses no settings without its record, so a full disk need not keep it from starting. */
bool session_save(GError **error)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	return !session_has_record() || box_record_save_started(spec, spec->automatic ? NULL : error) ||
	       spec->automatic;
}

void session_describe_enforcement(void)
{
	static const char *const limits[] = { "memory", "cpus", "pids" };
	const struct sandbox *sandbox = &keeper.sandbox;
	json_t *description = json_pack("{s[] s[] s{} s[]}", "unenforced", "stand_ins", "limits", "warnings");

	sandbox->backend->describe(sandbox, description);
	json_object_del(description, BOX_IMAGE_SETTINGS);
	for (size_t i = 0; !sandbox->abilities->has_limits && i < G_N_ELEMENTS(limits); i++) {
		json_array_append_new(json_object_get(description, "unenforced"), json_string(limits[i]));
		json_object_set_new(json_object_get(description, "limits"), limits[i], json_string("none"));
	}
	if (sandbox->spec->image && !box_backend_runs_image(sandbox->spec->backend, true))
		json_array_append_new(json_object_get(description, "unenforced"), json_string("image"));
	if (sandbox->spec->protect && *sandbox->spec->protect && !sandbox->abilities->isolates)
		json_array_append_new(json_object_get(description, "unenforced"), json_string("protect"));
	quota_describe(description);
	if (keeper.disk)
		disk_watch_describe(keeper.disk, description);
	network_describe(description);
	disk_reserve_describe(keeper.reserve, sandbox, description);
	if (sandbox->passed_over)
		json_object_set(description, "passed_over", sandbox->passed_over);
	json_decref(keeper.enforcement);
	keeper.enforcement = description;
}

static gboolean on_idle(void *user G_GNUC_UNUSED)
{
	idle_timer = 0;
	if (keeper.request_waits)
		return G_SOURCE_REMOVE; /* the answer sets the timer again */
	/* Records are dropped in the order of their last use. */
	session_save(NULL);
	keeper_end(NULL, "the session was idle");
	return G_SOURCE_REMOVE;
}

void session_touch(void)
{
	const struct box_spec *spec = keeper.sandbox.spec;
	bool busy = g_hash_table_size(keeper.commands) > 0;

	keeper.last_used_at = g_get_real_time();
	g_clear_handle_id(&idle_timer, g_source_remove);
	if (keeper.sandbox.limits)
		limits_set_busy(keeper.sandbox.limits, busy);
	if (keeper.disk)
		disk_watch_set_busy(keeper.disk, busy);
	if (keeper.reserve && !keeper.end)
		disk_reserve_set_busy(keeper.reserve, busy);
	if (spec->automatic && listener_name())
		utimensat(BOX_KEEPER_RUNTIME_DIRECTORY, listener_name(), NULL, 0);
	gint64 idle_ms = MIN(spec->ttl_sec, G_MAXINT) * 1000 * (busy ? BACKGROUND_PATIENCE : 1);

	if (g_hash_table_size(keeper.commands) == keeper.in_background && spec->session && !spec->persistent)
		idle_timer = g_timeout_add(MIN(idle_ms, G_MAXINT), on_idle, NULL);
}

void session_stop_timer(void)
{
	g_clear_handle_id(&idle_timer, g_source_remove);
}
