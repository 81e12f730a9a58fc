/* box langbot run: becomes the command, in an environment that makes LangBot spawn box. See sitecustomize.py. */
#include "box-langbot/cli/commands.h"
#include "common/base/file.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static const unsigned char hook[] = {
#include "sitecustomize.inc"
	0
};

/* Returns the hook's directory. No process stays to remove it, so all runs of one version share it. */
static char *write_hook(GError **error)
{
	g_autofree char *runtime = box_runtime_path();

	if (strchr(runtime, ':')) {
		box_fail(error, BOX_BAD_CONFIG, "set BOX_RUNTIME_DIR to a path without one",
			 "the runtime directory %s has a colon, which PYTHONPATH cannot hold", runtime);
		return NULL;
	}
	g_autofree char *directory = g_build_filename(runtime, "python-" BOX_VERSION, NULL);
	g_autofree char *file = g_build_filename(directory, "sitecustomize.py", NULL);
	BOX_AUTO_FD int outer = box_open_private_directory(runtime, error);
	BOX_AUTO_FD int inner = outer < 0 ? -1 : box_open_private_directory(directory, error);

	if (inner < 0 || !g_file_set_contents(file, (const char *)hook, -1, error))
		return NULL;
	return g_steal_pointer(&directory);
}

/* No name here may hold "__": LangBot would save the variable in its config file. */
static bool prepare_environment(const struct box_flags *flags, GError **error)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", error);
	g_autofree char *directory = self ? write_hook(error) : NULL;

	if (!directory)
		return false;
	const char *earlier = g_getenv("PYTHONPATH");
	g_autofree char *path = g_strjoin(":", directory, earlier && *earlier ? earlier : NULL, NULL);

	g_setenv("PYTHONPATH", path, TRUE);
	g_setenv("BOX_LANGBOT_PROGRAM", self, TRUE);
	if (flags->allow_hosts) {
		g_autofree char *rules = g_strjoinv(",", (char **)box_config_list("allow_hosts"));

		g_setenv(ALLOW_HOSTS_VARIABLE, rules, TRUE);
	}
	if (flags->network)
		g_setenv(NETWORK_VARIABLE, flags->network, TRUE);
	if (flags->disk)
		g_setenv(DISK_VARIABLE, flags->disk, TRUE);
	if (flags->checkpoint)
		g_setenv(CHECKPOINT_VARIABLE, "true", TRUE);
	if (flags->config) {
		g_autofree char *config = g_canonicalize_filename(flags->config, NULL);

		g_setenv("BOX_CONFIG", config, TRUE);
	}
	return true;
}

static int run(const struct box_flags *flags, char **arguments, GError **error)
{
	if (!check_no_tenant_flag(flags->tenant, error) || !take_network_flags(flags, error) ||
	    !take_disk_flag(flags->disk, error) || !prepare_environment(flags, error))
		return BOX_EXIT_BOX_FAILED;
	(void)signal(SIGPIPE, SIG_DFL);
	execvp(arguments[0], arguments);
	int cause = errno;

	box_warn("cannot run %s: %s", arguments[0], g_strerror(cause));
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static const GOptionEntry run_options[] = { NETWORK_OPTION, BOX_ALLOW_HOST_OPTION, BOX_DISK_OPTION,
					    G_OPTION_ENTRY_NULL };

const struct box_command langbot_run_command = {
	.name = "langbot run",
	.arguments = "[--] COMMAND [ARG...]",
	.summary = "Run LangBot so that it spawns box as its runtime",
	.options = { run_options, box_checkpoint_options },
	.min_arguments = 1,
	.max_arguments = BOX_ANY_NUMBER,
	.options_first = true,
	.failure_status = BOX_EXIT_BOX_FAILED,
	.run = run,
};
