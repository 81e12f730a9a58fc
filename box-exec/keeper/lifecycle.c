#include "box-exec/keeper/lifecycle.h"

#include "box-exec/backends/select.h"
#include "box-exec/keeper/directories.h"
#include "box-exec/keeper/disk.h"
#include "box-exec/keeper/git.h"
#include "box-exec/keeper/init-link.h"
#include "box-exec/keeper/listener.h"
#include "box-exec/keeper/network.h"
#include "box-exec/keeper/ports.h"
#include "box-exec/keeper/quota.h"
#include "box-exec/keeper/scratch.h"
#include "box-exec/keeper/secrets.h"
#include "box-exec/keeper/session.h"
#include "box-exec/keeper/state.h"
#include "box-exec/keeper/sweep.h"
#include "box-exec/keeper/undo.h"
#include "box-exec/tag.h"
#include "common/audit/audit.h"
#include "common/client/idle.h"
#include "common/client/keeper.h"
#include "common/client/session-record.h"
#include "common/spec/secrets.h"
#include "common/workspace/project.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	LONGEST_NOTICE = 1024
};

static bool noticed;

/* The loop does not turn while a sandbox starts, so there is only the first client. */
static bool report_start(const char *notice)
{
	const struct client *client = keeper.clients->data;
	sigset_t pending;

	if (notice && box_link_backlog(client->link) == 0) {
		box_link_send(client->link, BOX_FRAME_NOTICE, 0, notice, strnlen(notice, LONGEST_NOTICE));
		noticed = true;
	}
	sigpending(&pending);
	return !sigismember(&pending, SIGTERM) &&
	       poll(&(struct pollfd){ BOX_KEEPER_FIRST_CLIENT, POLLRDHUP, 0 }, 1, 0) == 0;
}

static bool start_with_notices(struct sandbox *sandbox, GError **error)
{
	sandbox->report = report_start;
	bool started = sandbox_start(sandbox, error);

	sandbox->report = NULL;
	if (noticed)
		box_link_send(((struct client *)keeper.clients->data)->link, BOX_FRAME_NOTICE, 0, NULL, 0);
	return started;
}

bool lifecycle_start(const json_t *spec, GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;

	sandbox->spec = box_spec_from_json(spec);
	undo_after_killed(false);
	if (sandbox->spec->workspace && geteuid() == 0)
		box_project_sweep_at(sandbox->spec->private_path, sandbox->spec->workspace);
	if (!git_add_mounts(sandbox->spec, error))
		return false;
	if (listener_watch())
		directories_hold();
	if (!secrets_start(sandbox->spec, json_object_get(spec, BOX_SECRET_VALUES), error) ||
	    !scratch_create(sandbox, error) || !start_with_notices(sandbox, error) ||
	    !git_write_config(sandbox, error) || !network_start(error) ||
	    !ports_publish(sandbox->spec->publish, keeper.clients->data, error) || !session_save(error))
		return false;
	if (sandbox->spec->automatic &&
	    fchmodat(BOX_KEEPER_RUNTIME_DIRECTORY, listener_name(), BOX_SOCKET_GIVES_WAY | S_IRWXU, 0) < 0)
		return box_fail_errno(error, "cannot mark the session's socket");
	keeper.tag = tag_for_session(g_ascii_strtoull(sandbox->id, NULL, 16));
	quota_start();
	if (sandbox->spec->disk_mb && !(keeper.quota && disk_quota_is_whole(keeper.quota)))
		keeper.disk = disk_watch_new(sandbox, &disk_handlers);
	keeper.reserve = disk_reserve_new(sandbox, disk_on_stopped);
	keeper.created_at = g_get_real_time();
	keeper.init = box_link_new(g_steal_fd(&sandbox->stream), BOX_FROM_INIT, &init_handlers, NULL);
	session_describe_enforcement();
	listener_accept();
	ports_resume();
	sweep_schedule();
	session_touch();
	return true;
}

/* After an idle end nobody is listening, so the log and the session's next caller are told too. */
static void note_unsaved(struct sandbox *sandbox)
{
	g_prefix_error(&sandbox->unsaved, "the sandbox has ended, and its last changes to files may be lost: ");
	box_audit(sandbox->spec, "file", box_audit_outcome(json_pack("{ss}", "action", "sync"), sandbox->unsaved));
	if (sandbox->spec->recorded && sandbox->spec->session)
		box_record_leave_notice(sandbox->spec, sandbox->unsaved->message);
}

void lifecycle_tidy(void)
{
	sandbox_stop(&keeper.sandbox);
	scratch_remove(&keeper.sandbox);
}

void lifecycle_stop(void)
{
	bool may_tidy_later = keeper.init && !keeper.sandbox.spec->session && keeper.sandbox.limits;
	bool isolated = keeper.enforcement && json_is_true(json_object_get(keeper.enforcement, "isolated"));

	listener_close();
	ports_stop();
	session_stop_timer();
	g_clear_pointer(&keeper.disk, disk_watch_free);
	g_clear_pointer(&keeper.reserve, disk_reserve_free);
	g_clear_pointer(&keeper.disk_notice, g_free);
	g_clear_pointer(&keeper.init, box_link_free);
	network_stop();
	sandbox_end_processes(&keeper.sandbox);
	undo_end();
	if (keeper.sandbox.unsaved)
		note_unsaved(&keeper.sandbox);
	if (!isolated)
		tag_kill_session(keeper.tag);
	if (may_tidy_later)
		scratch_empty(&keeper.sandbox);
	else
		lifecycle_tidy();
	quota_stop();
}
