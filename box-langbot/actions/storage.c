#include "box-langbot/actions/storage.h"

#include "box-langbot/sessions/process.h"
#include "common/base/json.h"
#include "common/base/walk.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Until its thread has ended, the main thread touches only `call` and `abandoned`. */
struct count {
	struct call *call;
	GThread *thread;
	int abandoned;
	json_t *report; /* each of its directories has "roots", the paths to add up */
};

static GList *counts;

static void measure(struct count *count, json_t *directory)
{
	g_auto(GStrv) roots = box_json_to_strv(json_object_get(directory, "roots"));
	json_int_t bytes = 0, files = 0, errors = 0;
	bool exists = false;

	for (char **root = roots; *root; root++) {
		g_auto(BoxWalk) walk = { .max_path = PATH_MAX };

		box_walk_start(&walk, AT_FDCWD, *root, *root);
		do {
			exists |= !walk.failure;
			if (walk.failure || (S_ISDIR(walk.st.st_mode) && !box_walk_enter(&walk))) {
				errors += errno != ENOENT && errno != ENOTDIR;
			} else if (!S_ISDIR(walk.st.st_mode)) {
				bytes += MIN(walk.st.st_size, G_MAXINT64 / 8 - bytes); /* sparse files can be vast */
				files++;
			}
		} while (!g_atomic_int_get(&count->abandoned) && box_walk_next(&walk));
	}
	json_object_del(directory, "roots");
	json_object_update_new(directory, json_pack("{sb sI sI sI}", "exists", exists, "size_bytes", bytes,
						    "file_count", files, "error_count", errors));
}

static gboolean on_counted(void *user)
{
	g_autofree struct count *count = user;

	g_thread_join(count->thread);
	counts = g_list_remove(counts, count);
	if (count->call)
		call_reply(count->call, count->report);
	else
		json_decref(count->report);
	return G_SOURCE_REMOVE;
}

static void *run_count(void *user)
{
	struct count *count = user;
	json_int_t total = 0;
	json_t *directory;
	size_t i;

	json_array_foreach (json_object_get(count->report, "directories"), i, directory) {
		measure(count, directory);
		if (!json_object_get(directory, "parent_key"))
			total += box_json_int(directory, "size_bytes");
	}
	json_object_set_new(count->report, "size_bytes", json_integer(total));
	g_idle_add_full(G_PRIORITY_DEFAULT, on_counted, count, NULL);
	return NULL;
}

static void add_workspace(json_t *directories, const char *tenant)
{
	static const char *const parts[][2] = {
		{ "workspace", NULL }, { "mcp", ".mcp" }, { "inbox", "inbox" }, { "outbox", "outbox" }
	};
	g_autofree char *workspace = box_workspace_path(tenant);

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		g_autofree char *path = g_build_filename(workspace, parts[i][1], NULL);

		json_array_append_new(directories, json_pack("{ss so s[o] ss ss* ss}", "key", parts[i][0], "path",
							     box_json_text(path), "roots", box_json_text(path), "kind",
							     i ? "detail" : "root", "parent_key",
							     i ? "workspace" : NULL, "scope", "runtime_host"));
	}
}

/* Counted from outside, in the sandboxes' scratch directories, so that asking keeps no session from idling out. */
static void add_sessions(json_t *directories, const char *tenant)
{
	static const char *const parts[][3] = {
		{ "session_workspaces", "workspace", BOX_WORKSPACE },
		{ "session_caches", "home", BOX_HOME },
		{ "session_temp", "tmp", "/tmp" },
	};
	g_autofree char *private_path = box_private_path();

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
		json_t *roots = json_array();

		for (const GList *link = sessions_all(); link; link = link->next) {
			const struct session *session = link->data;

			if (session_is_running(session) && g_strcmp0(session->tenant, tenant) == 0)
				json_array_append_new(roots,
						      json_sprintf("%s/sandboxes/%s/%s", private_path,
								   box_json_string(session->keeper, "sandbox_id"),
								   parts[i][1]));
		}
		json_t *path = json_sprintf("%s (%zu sandbox sessions)", parts[i][2], json_array_size(roots));

		json_array_append_new(directories,
				      json_pack("{ss so so ss ss}", "key", parts[i][0], "path", path, "roots", roots,
						"kind", "root", "scope", "sandbox_sessions"));
	}
}

static void cancel(void *state)
{
	struct count *count = state;

	count->call = NULL;
	g_atomic_int_set(&count->abandoned, true);
}

void storage_serve(struct call *call)
{
	struct count *count = g_new0(struct count, 1);
	guint sessions = sessions_count(call->tenant);
	json_t *directories = json_array();

	add_workspace(directories, call->tenant);
	if (sessions > 0)
		add_sessions(directories, call->tenant);
	count->report = json_pack("{so si si}", "directories", directories, "active_sessions", sessions,
				  "managed_processes", processes_count_for(call->tenant));
	count->call = call;
	call->cancel = cancel;
	call->state = count;
	counts = g_list_prepend(counts, count);
	count->thread = g_thread_new("storage", run_count, count);
}

void storage_stop(void)
{
	for (const GList *link = counts; link; link = link->next)
		g_atomic_int_set(&((struct count *)link->data)->abandoned, true);
	while (counts)
		g_main_context_iteration(NULL, TRUE);
}
