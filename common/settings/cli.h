/* Subcommands as tables. Parsing and --help walk the same rows. */
#pragma once

#include "common/base/error.h"

enum {
	BOX_EXIT_FAILURE = 1,
	BOX_EXIT_MISUSE = 2,
	BOX_EXIT_TIMED_OUT = 124,
	BOX_EXIT_BOX_FAILED = 125,
};

/* Flags that several commands share. Each is NULL or FALSE unless it was given. */
struct box_flags {
	/* every command */
	char *config, *tenant;
	gboolean json, no_log, help;
	/* box_session_options and box_workspace_options; $BOX_SESSION and $BOX_WORKSPACE fill these in */
	char *session, *workspace;
	/* box_profile_options */
	char *backend, *profile;
	/* box_sandbox_options */
	char *image, *memory, *cpus, *pids, *disk, *network, **mounts, **allow_hosts;
	/* box_run_options */
	char *timeout, *workdir, **env;
	/* box_binding_options */
	char **only;
	gboolean edit_skills;
};

extern struct box_flags box_flags;
extern const GOptionEntry box_session_options[], box_workspace_options[], box_profile_options[];
extern const GOptionEntry box_sandbox_options[], box_run_options[], box_binding_options[];

/* Rows of an option table. Values stay bytes: GLib would convert a "string" through the locale. */
#define BOX_FLAG(name, letter, place, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_NONE, place, help, NULL \
	}
#define BOX_VALUE(name, letter, place, value, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_FILENAME, place, help, value \
	}
#define BOX_VALUES(name, letter, place, value, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, place, help, value \
	}

/* Rows of box_sandbox_options that box langbot has too. */
#define BOX_DISK_OPTION \
	BOX_VALUE("disk", 0, &box_flags.disk, "MIB", "the most that the workspace, /tmp and $HOME may hold")
#define BOX_ALLOW_HOST_OPTION \
	BOX_VALUES("allow-host", 0, &box_flags.allow_hosts, "HOST[:PORT]", "reach only such hosts, through a proxy")

#define BOX_ANY_NUMBER G_MAXINT

struct box_command {
	const char *name;      /* as typed after "box": "session list" */
	const char *arguments; /* for the usage line: "NAME..." */
	const char *summary;
	const GOptionEntry *options[8];
	int min_arguments, max_arguments;
	bool options_first; /* the first argument ends the options, because the rest are another program's */
	bool always_json;   /* as if --json were given, for the misuse of its verb too */
	int failure_status; /* when set, the exit status of every error; else 1, or 2 for BOX_USAGE */
	/* Returns the exit status, unless it sets *error. The config is loaded by then. */
	int (*run)(char **arguments, GError **error);
};

/* If a program sets this, it is called when a command has run. */
extern void (*box_after_command)(const struct box_command *command, char **arguments, const GError *error);

/*
 * The main function of every program. The dispatcher passes the verb as argv[0]; run as box-VERB, the verb is
 * `own_verb`. `commands` ends with NULL.
 */
int box_main(const char *own_verb, const struct box_command *const *commands, int argc, char **argv);

/* Parse a flag's value, with an error that names the flag and the range. */
bool box_parse_int(const char *flag, const char *text, gint64 min, gint64 max, gint64 *value, GError **error);
bool box_parse_real(const char *flag, const char *text, double min, double max, double *value, GError **error);

/*
 * The values of box_run_options: the timeout (0 for none), the workdir as seen inside (NULL unless given) and a vector
 * of KEY=VALUE (never NULL). The caller frees the last two, which are set only on success.
 */
bool box_run_flags(double *timeout_sec, char **workdir, char ***env, GError **error);

/* The names that --only gives, sorted and each once, or NULL without that flag. */
char **box_bound_skills(void);

/* Prints rows (NULL-ended string vectors) in aligned columns, with control characters escaped. */
void box_print_table(GPtrArray *rows);
