/*
 * Asks systemd for a cgroup. That is slow, so the sandboxes that are started from one cgroup share a scope, and only
 * the first asks for it. It uses busctl, which comes with systemd and spares every other start a D-Bus library.
 */
#include "box-exec/limits/attach.h"
#include "box-exec/limits/cgroup.h"
#include "common/base/file.h"
#include "common/base/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* the kernel's PROC_PID_INIT_INO */
#define PATIENCE_SECONDS 10
#define LINGER_SECONDS "600"

/* In another PID namespace than systemd's, our process id would name a stranger. */
static bool systemd_knows_us(void)
{
	g_autofree char *first = cgroup_read("/proc/1", "comm");
	struct stat st;

	if (access("/run/systemd/system", F_OK) < 0)
		return false;
	return g_strcmp0(first, "systemd\n") == 0 ||
	       (stat("/proc/self/ns/pid", &st) == 0 && st.st_ino == FIRST_PID_NAMESPACE);
}

/* The cgroup of the manager that we ask: the system's for root, and else the user's. */
static char *manager_directory(const struct cgroup *own)
{
	if (geteuid() == 0)
		return g_strndup(own->path, own->top_length);
	return g_strdup_printf("%.*s/user.slice/user-%u.slice/user@%u.service", (int)own->top_length, own->path,
			       geteuid(), geteuid());
}

/* A user's manager accepts a limit whose controller it lacks, and the move would then shed that limit. */
static bool user_manager_can_hold(const struct cgroup *own, const gint64 ceiling[RESOURCES], GError **error)
{
	g_autofree char *manager = manager_directory(own);
	g_autofree char *offered = cgroup_read(manager, "cgroup.controllers");

	if (!offered)
		return box_fail(error, BOX_FAILED, NULL, "this user has no systemd user manager");
	for (int r = 0; r < RESOURCES; r++)
		if (ceiling[r] != NO_LIMIT && !cgroup_lists(offered, r))
			return box_fail(error, BOX_FAILED, NULL, "a systemd scope would escape the present %s limit",
					controller_names[r]);
	return true;
}

/* The innermost slice that the manager has put us in, or else its usual one. Staying in it keeps its limits shared. */
static char *slice_directory(const struct cgroup *own)
{
	g_autofree char *manager = manager_directory(own);
	const char *beneath = box_path_beneath(own->path, manager);
	g_auto(GStrv) parts = g_strsplit(beneath ? beneath : "", "/", -1);
	GString *path = g_string_new(manager);

	for (char **part = parts; *part && g_str_has_suffix(*part, ".slice"); part++)
		g_string_append_printf(path, "/%s", *part);
	if (path->len == strlen(manager))
		g_string_append(path, geteuid() == 0 ? "/system.slice" : "/app.slice");
	return g_string_free(path, FALSE);
}

static char *scope_directory(const struct cgroup *own, const char *id)
{
	g_autofree char *slice = slice_directory(own);

	return g_strconcat(slice, "/" CGROUP_PREFIX, id, ".scope", NULL);
}

/* The limits are part of the name, so a caller whose limits have changed gets a scope that has the new ones. */
static char *shared_directory(const struct cgroup *own, const gint64 ceiling[RESOURCES])
{
	g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);

	g_checksum_update(sum, (const guchar *)ceiling, RESOURCES * sizeof(*ceiling));
	g_checksum_update(sum, (const guchar *)own->path, -1);
	g_autofree char *id = g_strdup_printf("shared-%.24s", g_checksum_get_string(sum));

	return scope_directory(own, id);
}

bool scope_is_shared_from(const struct cgroup *own, const gint64 ceiling[RESOURCES])
{
	g_autofree char *path = shared_directory(own, ceiling);

	return access(path, F_OK) == 0;
}

/* MCP clients and cron start programs without the variable that leads to the user's bus. */
static char **bus_environment(void)
{
	g_autofree char *usual = g_strdup_printf("/run/user/%u", geteuid());

	return g_environ_setenv(g_get_environ(), "XDG_RUNTIME_DIR", usual, FALSE);
}

static bool join_streams(void *user G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	return dup2(STDOUT_FILENO, STDERR_FILENO) >= 0;
}

/* Returns all that busctl printed, or NULL. `request` is split at spaces, which systemd escapes in a unit's name. */
static GString *ask_systemd(const char *verb, const char *request, GError **error)
{
	g_autofree char *line = g_strdup_printf(
		"busctl %s --timeout=%d --allow-interactive-authorization=no -- %s org.freedesktop.systemd1 %s",
		geteuid() == 0 ? "--system" : "--user", PATIENCE_SECONDS, verb, request);
	g_auto(GStrv) command = g_strsplit(line, " ", -1);
	g_auto(GStrv) environment = bus_environment();
	char *program = g_find_program_in_path(command[0]);
	int status;

	if (!program) {
		box_fail(error, BOX_FAILED, NULL, "systemd cannot be asked for a scope: busctl is not on PATH");
		return NULL;
	}
	g_free(command[0]);
	command[0] = program;
	struct box_spawning busctl = { (const char *const *)command, environment, BOX_SPAWN_FDS(-1, -1, -1),
				       .prepare = join_streams };
	g_autoptr(GString) answer = box_spawn_and_wait(busctl, &status, error);

	if (answer && status != 0)
		box_fail(error, BOX_FAILED, NULL, "systemd gave no scope: %s", g_strstrip(answer->str));
	else
		return g_steal_pointer(&answer);
	return NULL;
}

bool unit_is_delegated(const struct cgroup *own)
{
	bool scope = g_str_has_suffix(own->path, ".scope");

	if (!scope && !g_str_has_suffix(own->path, ".service"))
		return false;
	g_autofree char *request =
		g_strdup_printf("/org/freedesktop/systemd1/unit/self org.freedesktop.systemd1.%s Delegate",
				scope ? "Scope" : "Service");
	g_autoptr(GString) answer = ask_systemd("get-property", request, NULL);

	return answer && strstr(answer->str, "b true\n");
}

static bool request_scope(const struct cgroup *own, const char *unit, const gint64 ceiling[RESOURCES], GError **error)
{
	static const char *const limit_names[RESOURCES] = { "MemoryMax", "CPUQuotaPerSecUSec", "TasksMax" };
	g_autoptr(GString) properties = g_string_new("Delegate b true CollectMode s inactive-or-failed");
	g_autofree char *slice = slice_directory(own);
	int count = 4;

	g_string_append_printf(properties, " PIDs au 1 %d Slice s %s", getpid(), strrchr(slice, '/') + 1);
	for (int r = 0; r < RESOURCES; r++) {
		if (ceiling[r] == NO_LIMIT)
			continue;
		g_string_append_printf(properties, " %s t %" G_GINT64_FORMAT, limit_names[r], ceiling[r]);
		count++;
	}
	g_autofree char *request = g_strdup_printf("/org/freedesktop/systemd1 org.freedesktop.systemd1.Manager "
						   "StartTransientUnit ssa(sv)a(sa(sv)) %s fail %d %s 0",
						   unit, count, properties->str);
	g_autoptr(GString) job = ask_systemd("call", request, error);

	return job != NULL;
}

static char *own_directory_if_in(const char *unit)
{
	struct cgroup own[RESOURCES] = { 0 };
	char *path = NULL;

	cgroup_find_own(own);
	for (int r = 0; r < RESOURCES; r++) {
		if (!path && own[r].version == 2 && own[r].path && g_str_has_suffix(own[r].path, unit))
			path = g_steal_pointer(&own[r].path);
		g_free(own[r].path);
	}
	return path;
}

/* The reply only says that a job is queued. */
static char *await_move(const char *unit, GError **error)
{
	gint64 deadline = g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;

	for (gulong pause = 250; g_get_monotonic_time() < deadline; pause = MIN(pause * 2, 20000)) {
		char *path = own_directory_if_in(unit);

		if (path)
			return path;
		g_usleep(pause);
	}
	box_fail(error, BOX_FAILED, NULL, "systemd did not start %s", unit);
	return NULL;
}

static char *start_scope(const struct cgroup *own, const char *path, const gint64 ceiling[RESOURCES], GError **error)
{
	const char *unit = strrchr(path, '/') + 1;

	return request_scope(own, unit, ceiling, error) ? await_move(unit, error) : NULL;
}

/* A move takes the right to write the nearest common ancestor, and that of a login and its user's manager is root's. */
static bool join(const struct cgroup *own, const char *scope)
{
	g_autofree char *manager = manager_directory(own), *leaf = g_build_filename(scope, CGROUP_LEAF, NULL);
	g_autofree char *processes = g_build_filename(leaf, "cgroup.procs", NULL);

	if (box_path_beneath(own->path, manager))
		return box_write_at(AT_FDCWD, processes, "0");
	return access(processes, W_OK) == 0 &&
	       attach_to_unit(strrchr(manager, '/') + 1, leaf + strlen(manager), PATIENCE_SECONDS);
}

/* The keeper's blocked SIGTERM would hold up a logout. */
static bool detach(void *user G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	sigset_t none;

	sigemptyset(&none);
	return sigprocmask(SIG_SETMASK, &none, NULL) == 0 && setsid() >= 0 && chdir("/") == 0;
}

/* systemd ends a scope once it is empty, and one command often ends before the next starts. */
static void keep_occupied(void)
{
	struct box_spawning sleeper = { (const char *[]){ "/bin/sleep", LINGER_SECONDS, NULL }, (char *[]){ NULL },
					BOX_SPAWN_FDS(-1, -1, -1), .detached = true, .prepare = detach };

	box_spawn(&sleeper, NULL, NULL);
}

char *scope_enter(const struct cgroup *own, const char *id, const gint64 ceiling[RESOURCES], GError **error)
{
	if (!systemd_knows_us()) {
		box_fail(error, BOX_FAILED, NULL, "there is no systemd to ask for a scope");
		return NULL;
	}
	if (geteuid() != 0 && !user_manager_can_hold(own, ceiling, error))
		return NULL;
	g_autofree char *shared = shared_directory(own, ceiling);

	if (join(own, shared))
		return g_steal_pointer(&shared);
	char *path = start_scope(own, shared, ceiling, NULL);

	if (path) {
		keep_occupied();
		return path;
	}
	/* Another box is making that scope just now, or systemd is ending it, or the bus would not move us there. */
	g_autofree char *single = scope_directory(own, id);

	return start_scope(own, single, ceiling, error);
}
