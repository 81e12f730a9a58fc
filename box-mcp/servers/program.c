#include "box-mcp/servers/program.h"

#include "box-mcp/servers/mounts.h"
#include "common/settings/setting.h"
#include "common/toolchains/program.h"

#include <unistd.h>

/* A program that lies among the user's own files is theirs to share, along with whatever it needs of them. */
static bool is_installed(char **search, const char *program)
{
	g_autofree char *directory = g_path_get_dirname(program);

	return g_str_has_suffix(directory, "/bin") || g_str_has_suffix(directory, "/shims") ||
	       strstr(program, "/node_modules/") || g_strv_contains((const char *const *)search, directory);
}

static bool refuse_hidden(const struct box_spec *spec, const char *program, GError **error)
{
	g_autofree char *advice = mounts_advice(spec, program, program);

	return box_fail(error, BOX_PROGRAM_NOT_FOUND, advice, "the program %s is not visible in the sandbox", program);
}

/* The program's path inside. NULL without an error leaves the search to a running session. */
static char *locate(const struct box_spec *spec, const struct box_launch *launch, char **search, const char *directory,
		    GError **error)
{
	const char *name = launch->argv[0], *workdir = launch->workdir;

	if (!strchr(name, '/')) {
		char *found = box_program_find(spec, search, name);

		if (!found && !spec->session)
			box_fail(error, BOX_PROGRAM_NOT_FOUND,
				 "install it, or give its full path; one that is not in a bin directory needs --mount",
				 "the program \"%s\" is not on PATH", name);
		return found;
	}
	if (!workdir && spec->workspace)
		workdir = spec->workspace_target;
	g_autofree char *path = box_absolute_path(name, workdir ? workdir : directory);
	bool exists = access(path, F_OK) == 0;

	if (mounts_cover(spec, path) || (exists && is_installed(search, path)))
		return mounts_are_absent(spec) && workdir ? NULL : g_steal_pointer(&path);
	if (exists && !spec->session)
		refuse_hidden(spec, path, error);
	return NULL;
}

bool program_provide(struct box_spec *spec, struct box_launch *launch, const char *search_path, const char *directory,
		     GError **error)
{
	const char *given = g_environ_getenv(launch->env, "PATH"), *own = g_getenv("PATH");
	g_autofree char *all =
		g_strjoin(":", given ? given : "", search_path ? search_path : "", own ? own : "", BOX_HOST_PATH, NULL);
	g_auto(GStrv) search = g_strsplit(all, ":", -1);
	GError *refusal = NULL;
	char *program = locate(spec, launch, search, directory, &refusal);

	if (refusal)
		g_propagate_error(error, refusal);
	if (!program)
		return !refusal;
	g_free(launch->argv[0]);
	launch->argv[0] = program;
	if (!mounts_are_absent(spec))
		box_program_toolchain(spec, launch, search);
	/* A plan leaves out in silence what the rules for mounts refuse, and this gives the reason. */
	return mounts_add(spec, program, error);
}
