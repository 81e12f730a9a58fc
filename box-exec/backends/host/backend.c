/* The host backend: a plain child, with no isolation. Having no mounts, it puts host paths in place of their targets.
 */
#include "box-exec/backends/backend.h"
#include "common/base/file.h"
#include "common/base/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char *scratch_directory(const struct sandbox *sandbox, const char *name)
{
	return g_build_filename(sandbox->scratch_path, name, NULL);
}

static char *workspace_of(const struct sandbox *sandbox)
{
	return sandbox->spec->workspace ? g_strdup(sandbox->spec->workspace) : scratch_directory(sandbox, "workspace");
}

static char **make_environment(const struct sandbox *sandbox)
{
	static const char *const inherited[] = { "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TERM", NULL };
	g_autofree char *home = scratch_directory(sandbox, "home"), *tmp = scratch_directory(sandbox, "tmp");
	g_autofree char *workspace = workspace_of(sandbox);
	char **env = g_environ_setenv(box_environment_of(inherited), "HOME", home, TRUE);

	env = g_environ_setenv(env, "TMPDIR", tmp, TRUE);
	return g_environ_setenv(env, "LANGBOT_BOX_WORKSPACE", workspace, TRUE);
}

static bool start(struct sandbox *sandbox, GError **error)
{
	static const char *const directories[] = { "home", "tmp", "workspace" };
	g_auto(GStrv) env = make_environment(sandbox);
	BOX_AUTO_FD int theirs = -1;

	for (size_t i = 0; i < G_N_ELEMENTS(directories); i++)
		if (mkdirat(sandbox->scratch, directories[i], 0700) < 0)
			return box_fail_errno(error, "cannot make a directory in %s", sandbox->scratch_path);
	return box_socket_pair(SOCK_STREAM, &sandbox->stream, &theirs, error) &&
	       box_spawn(&(struct box_spawning){ (const char *[]){ "box-init", "--unconfined", NULL }, env,
						 BOX_SPAWN_FDS(theirs, theirs, STDERR_FILENO),
						 .code = BOX_BACKEND_UNAVAILABLE },
			 &sandbox->pid, error);
}

static bool add_mount(struct sandbox *sandbox G_GNUC_UNUSED, const struct box_mount *mount G_GNUC_UNUSED,
		      GError **error G_GNUC_UNUSED)
{
	return true; /* prepare reads the mounts from the spec */
}

static bool is_name_character(char c)
{
	return g_ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
}

static bool starts_with_path(const char *text, const char *path)
{
	return g_str_has_prefix(text, path) && !is_name_character(text[strlen(path)]);
}

static const struct box_mount *longest_target_at(const char *text, const struct box_mount *workspace,
						 const GPtrArray *mounts)
{
	const struct box_mount *longest = starts_with_path(text, workspace->target) ? workspace : NULL;

	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *mount = mounts->pdata[i];

		if (starts_with_path(text, mount->target) &&
		    (!longest || strlen(mount->target) > strlen(longest->target)))
			longest = mount;
	}
	return longest;
}

static bool needs_quoting(const char *path)
{
	for (; *path; path++)
		if (!is_name_character(*path) && !strchr("/@%+=:,", *path) && !(*path & 0x80))
			return true;
	return false;
}

static bool rewrite(const struct sandbox *sandbox, char **text, bool for_shell, GError **error)
{
	g_autofree char *workspace_source = workspace_of(sandbox);
	struct box_mount workspace = { workspace_source, sandbox->spec->workspace_target, true };
	g_autoptr(GString) rewritten = g_string_new(NULL);

	for (const char *at = *text; *at;) {
		bool starts_path = *at == '/' && (at == *text || !is_name_character(at[-1]));
		const struct box_mount *mount =
			starts_path ? longest_target_at(at, &workspace, sandbox->spec->mounts) : NULL;

		if (!mount || g_str_equal(mount->source, mount->target)) {
			g_string_append_c(rewritten, *at++);
			continue;
		}
		/* The text's own quoting is unknown, so no way of writing such a path is safe. */
		if (for_shell && needs_quoting(mount->source))
			return box_fail(error, BOX_BAD_MOUNT, "use a relative path, or a directory with a plainer name",
					"the host backend cannot put %s in place of %s in shell text", mount->source,
					mount->target);
		g_string_append(rewritten, mount->source);
		at += strlen(mount->target);
	}
	g_free(*text);
	*text = g_string_free(g_steal_pointer(&rewritten), FALSE);
	return true;
}

static bool prepare(struct sandbox *sandbox, struct box_launch *launch, GError **error)
{
	/* What follows -c, -ec or -lc is most likely shell text too. */
	for (char **argument = launch->argv; argument && *argument; argument++) {
		bool for_shell =
			argument > launch->argv && argument[-1][0] == '-' && g_str_has_suffix(argument[-1], "c");

		if (!rewrite(sandbox, argument, for_shell, error))
			return false;
	}
	return rewrite(sandbox, &launch->workdir, false, error) &&
	       (!launch->script || rewrite(sandbox, &launch->script, true, error));
}

static void describe(const struct sandbox *sandbox, json_t *description)
{
	const struct box_spec *spec = sandbox->spec;
	json_t *unenforced = json_object_get(description, "unenforced");
	bool read_only = !spec->workspace_writable;

	json_object_set_new(description, "isolated", json_false());
	json_array_append_new(unenforced, json_string("filesystem"));
	if (spec->network_mode != BOX_NETWORK_ON)
		json_array_append_new(unenforced, json_string("network"));
	for (guint i = 0; i < spec->mounts->len; i++)
		read_only |= !((const struct box_mount *)spec->mounts->pdata[i])->writable;
	if (read_only)
		json_array_append_new(unenforced, json_string("read_only"));
	json_array_append_new(json_object_get(description, "warnings"),
			      json_pack("{ss ss}", "problem", "it isolates nothing: commands have all your rights",
					"fix", "use it only for work that you trust"));
}

/* The keeper kills the commands by their tags. */
static void stop(struct sandbox *sandbox)
{
	if (sandbox->pid > 0) {
		kill(sandbox->pid, SIGKILL);
		waitpid(sandbox->pid, NULL, 0);
	}
}

const struct backend host_backend = {
	.name = "host",
	.start = start,
	.add_mount = add_mount,
	.prepare = prepare,
	.describe = describe,
	.stop = stop,
};
