/* What a sandbox is to be. A client builds it; the keeper receives it as JSON and needs no config of its own. */
#pragma once

#include "common/base/error.h"
#include "common/settings/profile.h"

#define BOX_WORKSPACE "/workspace"
#define BOX_SKILLS_DIRECTORY ".skills" /* in the workspace */
#define BOX_HOME "/home/box"
#define BOX_DEFAULT_IMAGE "rockchin/langbot-sandbox:latest" /* LangBot's */
#define BOX_CHECKPOINT_SETTINGS "checkpoints."              /* how their keys begin */

struct box_mount {
	char *source; /* on the host, with symlinks resolved */
	char *target;
	bool writable;
};

/* A new member needs a row in spec.c's table of fields. */
typedef struct box_spec {
	char *session; /* NULL: the sandbox lasts for one command */
	char *tenant;
	char *backend, *profile;
	char *image;     /* NULL unless one was asked for; see box_spec_set_image */
	char *workspace; /* on the host; NULL: an empty one that goes with the sandbox */
	char *workspace_target;
	char *private_path;
	bool workspace_writable, read_only_root, persistent;
	bool writable_root; /* no less will do than what common/spec/writable-root.h describes */
	enum box_network network_mode;
	char **allow_hosts;   /* with a gateway, the listed hosts (common/settings/hosts.h); else NULL */
	bool network_implied; /* nobody has said which network it is to be */
	char **secrets;       /* NAME@HOST[:PORT] (common/spec/secrets.h); NULL without any */
	char **publish;       /* rules (common/settings/ports.h), which add to a running session's; may be NULL */
	double cpus;
	gint64 memory_mb, pids, ttl_sec;
	gint64 disk_mb, disk_entries; /* with a disk_mb of 0, neither is capped */
	GPtrArray *mounts;            /* of struct box_mount */
	bool no_toolchains;
	bool checkpoint; /* see common/workspace/checkpoint.h */
	json_t *given;   /* names of the fields that were asked for, which a running session must agree with */

	/* These are only in BOX_SPEC_PRIVATE. */
	bool log;               /* see common/audit/audit.h */
	gint64 disk_reserve_mb; /* of free space that the sandbox must leave; may be 0 */
	json_t *settings;       /* the backends' and the checkpoints' settings by key, as in "e2b.api_key" */
	json_t *protected;      /* see common/spec/protect.h */
	bool trial;             /* a trial, for which nothing may be downloaded or paid for */
	bool recorded;      /* the session outlasts its keeper (common/client/session-record.h); a server's do not */
	bool automatic;     /* box named the session, after all of its settings */
	char **bound;       /* the only skills that exist for the caller, sorted; NULL: all */
	json_t *activated;  /* names; see common/skills/activation.h */
	bool project;       /* the workspace is someone's project, and not box's own; see box_spec_set_workspace */
	json_t *toolchains; /* see common/toolchains/plan.h; filled in as a command is sent */
	json_t *git;        /* see common/spec/git-access.h */
	char *authorities;  /* with secrets, the file against which their hosts are verified; NULL: the system's */
	char **trusted;     /* with secrets, the host's files of more authorities that commands are to trust */
	char **protect, **unprotect; /* paths in the workspace, as the config and then the flags gave them */

	/* These are not in the JSON. */
	GError *unusable_workspace; /* see box_spec_check_startable */
	json_t *secret_values;      /* by name, in place of this process's variables; may be NULL */
	json_t *directories;        /* see box_spec_identify */
} BoxSpec;

/* From the config and its profile alone, with no workspace and no session. */
struct box_spec *box_spec_new(const char *tenant);

/*
 * Call this before starting a session. A command that joins a running one has no use for the default workspace, so
 * with a session box_spec_from_flags keeps back any error about it until here.
 */
bool box_spec_check_startable(const struct box_spec *spec, GError **error);

/* A session's name is any UTF-8 text of 1 to 4096 bytes. */
bool box_check_session_name(const char *name, GError **error);

void box_spec_free(struct box_spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxSpec, box_spec_free)

/* In `settings`: the absolute paths at which kubectl would look for a kubeconfig; absent if $KUBECONFIG is no paths. */
#define BOX_KUBECONFIGS "kubernetes.files"

enum box_protection {
	BOX_PROTECT_FILE,      /* read-only; if it is missing where a command could make it, that is an error */
	BOX_PROTECT_DIRECTORY, /* read-only; if it is missing there, it is made */
	BOX_PROTECT_ROUTE,     /* a directory that stays where it is, and whose contents may change */
	BOX_PROTECT_STORE,     /* as a directory, but a part of it may be mounted writable by name */
	BOX_PROTECT_SECRET,    /* a file that no mount may show; nor may a command be able to make it */
};

/* Protects (common/spec/protect.h) an absolute path, whose symlinks are not resolved. `what` is for messages. */
void box_protect(struct box_spec *spec, const char *path, enum box_protection how, const char *what);

/* Notes that a field, named as in the JSON, was asked for. */
void box_spec_mark_given(struct box_spec *spec, const char *field);

/* NULL stands for box.allow_hosts, if that is set. Hosts add to the public network, and replace one that is on. */
void box_spec_set_network(struct box_spec *spec, enum box_network mode, char *const *hosts);

/* For what has a network without naming one: box.default_network if that is set, or else box.allow_hosts, or else
 * public. */
void box_spec_imply_network(struct box_spec *spec);

/* Whether its connections go through box-exec-proxy, or a provider's own rules. */
bool box_spec_has_gateway(const struct box_spec *spec);

/* An empty name changes nothing. Nor does BOX_DEFAULT_IMAGE, until it is in box's store. */
void box_spec_set_image(struct box_spec *spec, const char *image);

/* Each has the fields of those before it, and more. */
enum box_spec_view {
	BOX_SPEC_SHOWN,    /* a running session's description */
	BOX_SPEC_RECORDED, /* see common/client/session-record.h */
	BOX_SPEC_NAMED,    /* all that tells one session from another, where box names them */
	BOX_SPEC_PRIVATE,  /* with secrets: only for the socket of a keeper or of its helper */
};

json_t *box_spec_to_json(const struct box_spec *spec, enum box_spec_view view);
struct box_spec *box_spec_from_json(const json_t *json);

/* Gives a spec that was read from a session's description the caller's own values for the other fields. */
void box_spec_complete(struct box_spec *shown, const struct box_spec *own);

/* Takes from a session's record the fields that need no check, as far as the caller has not asked for others. */
void box_spec_inherit(struct box_spec *spec, const struct box_spec *was, bool same_profile);

/*
 * Fails, naming the field, if `wanted` asks for something that the running session is not. Skill mounts never
 * disagree: a skill can move in the store, so the newer mount replaces the older.
 */
bool box_spec_check_agreement(const struct box_spec *running, const struct box_spec *wanted, GError **error);

/* The spec's mount at `target`, or NULL. */
const struct box_mount *box_spec_find_mount(const struct box_spec *spec, const char *target);

/* Adds a copy of a mount, in place of any at its target. */
void box_spec_set_mount(struct box_spec *spec, const struct box_mount *mount);

/* Parents first, so that none hides a mount beneath it. */
void box_spec_sort_mounts(struct box_spec *spec);

/*
 * Notes in spec->directories, by target, which directory (common/base/directory-id.h) the workspace and each mount is,
 * but for those already noted. Files and skills are left out.
 */
void box_spec_identify(struct box_spec *spec);

bool box_spec_binds(const struct box_spec *spec, const char *skill);

/* For a target beneath the workspace's .skills, which makes a mount a skill mount, the part after that; else NULL. */
const char *box_spec_skill_path(const struct box_spec *spec, const char *target);

/* The skill mounts, sorted by target. They stay the spec's. */
GPtrArray *box_spec_skill_mounts(const struct box_spec *spec);

/* Where text, such as a command, first has .skills/NAME; or -1. */
gssize box_find_skill_mention(const char *text, const char *name);

/* Unchecked: common/spec/mount.h has the rules. */
struct box_mount *box_mount_new(const char *source, const char *target, bool writable);
void box_mount_free(struct box_mount *mount);
bool box_mount_equal(const struct box_mount *a, const struct box_mount *b);
json_t *box_mount_to_json(const struct box_mount *mount);
