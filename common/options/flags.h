/* The flags that commands share, and their values. */
#pragma once

#include "common/settings/cli.h"

/* Flags that several commands share. Each is NULL or FALSE unless it was given. */
struct box_flags {
	/* every command */
	char *config, *tenant;
	gboolean json, no_log, help, version;
	/* box_session_options and box_workspace_options; $BOX_SESSION and $BOX_WORKSPACE fill in the first two */
	char *session, *workspace, **protect, **unprotect;
	/* box_profile_options */
	char *backend, *profile;
	/* box_sandbox_options */
	char *image, *memory, *cpus, *pids, *disk, *network, **mounts, **allow_hosts, **publish, **secrets;
	gboolean no_toolchains, writable_root;
	/* box_run_options */
	char *timeout, *workdir, **env;
	/* box_binding_options */
	char **only, *max_output;
	gboolean edit_skills;
	/* box_checkpoint_options */
	gboolean checkpoint;

	/* These are no flags. The first keeps box.secrets from a server or a setup; for the second see box_spec. */
	gboolean for_stranger;
	json_t *secret_values;
	gboolean needs_network; /* also under a profile that has none, unless that turns it off in so many words */
};

extern const GOptionEntry box_general_options[], box_session_options[], box_workspace_options[], box_profile_options[];
extern const GOptionEntry box_sandbox_options[], box_run_options[], box_binding_options[], box_checkpoint_options[];

/* Rows whose value goes to a field of struct box_flags. */
#define BOX_SHARED_ROW(name, letter, type, field, value, help) \
	{ \
		name, letter, BOX_OPTION_BY_OFFSET, type, (void *)offsetof(struct box_flags, field), help, value \
	}
#define BOX_SHARED_FLAG(name, letter, field, help) BOX_SHARED_ROW(name, letter, G_OPTION_ARG_NONE, field, NULL, help)
#define BOX_SHARED_VALUE(name, letter, field, value, help) \
	BOX_SHARED_ROW(name, letter, G_OPTION_ARG_FILENAME, field, value, help)
#define BOX_SHARED_VALUES(name, letter, field, value, help) \
	BOX_SHARED_ROW(name, letter, G_OPTION_ARG_FILENAME_ARRAY, field, value, help)

/* The row of box_workspace_options that box doctor has too. */
#define BOX_WORKSPACE_OPTION \
	BOX_SHARED_VALUE("workspace", 'w', workspace, "DIR", "the directory seen as /workspace ($BOX_WORKSPACE)")

/* Rows of box_sandbox_options that box langbot has too. */
#define BOX_DISK_OPTION BOX_SHARED_VALUE("disk", 0, disk, "MIB", "the most that the workspace, /tmp and $HOME may hold")
#define BOX_ALLOW_HOST_OPTION \
	BOX_SHARED_VALUES("allow-host", 0, allow_hosts, "HOST[:PORT]", "reach only such hosts, through a proxy")

/* Puts the flags that stand for a key of the config into it. */
bool box_flags_configure(const struct box_flags *flags, GError **error);

/* Parse a flag's value, with an error that names the flag and the range. */
bool box_parse_int(const char *flag, const char *text, gint64 min, gint64 max, gint64 *value, GError **error);
bool box_parse_real(const char *flag, const char *text, double min, double max, double *value, GError **error);

/*
 * The values of box_run_options: the timeout (0 for none), the workdir as seen inside (NULL unless given) and a vector
 * of KEY=VALUE (never NULL). The caller frees the last two, which are set only on success.
 */
bool box_run_flags(const struct box_flags *flags, double *timeout_sec, char **workdir, char ***env, GError **error);

/* The names that --only gives, sorted and each once, or NULL without that flag. */
char **box_bound_skills(char *const *only);
