/* Which session a tool is used in, and with what rights. Declared in common/tools/tool.h. */
#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/idle.h"
#include "common/client/job.h"
#include "common/client/keeper.h"
#include "common/client/session-recall.h"
#include "common/client/session-record.h"
#include "common/options/spec-flags.h"
#include "common/skills/activation.h"
#include "common/spec/host-path.h"
#include "common/spec/mount.h"
#include "common/tools/tool.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_PATH_IN_NAME = 200,
	PATIENCE_MS = 60000, /* the session may be starting */
};

/* Returns what tells the owner from any other that is running, or NULL without one. */
static json_t *adopt_owner(void)
{
	const int descriptor = 3;
	struct stat st;

	if (!g_getenv(BOX_TOOL_OWNER_VARIABLE) || fstat(descriptor, &st) < 0 || !S_ISFIFO(st.st_mode))
		return NULL;
	box_keeper_set_owner(descriptor);
	return json_integer((json_int_t)st.st_ino);
}

/*
 * Every setting is in the digest, so a call never lands in a sandbox that was opened with other rights. So is each
 * directory's identity: a sandbox would go on showing a workspace or a mount that has since been made again.
 * And so is the binding, which keeps a call from the skills that a wider one has mounted.
 */
static bool name_own_session(struct box_spec *spec, GError **error)
{
	box_spec_identify(spec);
	if (!json_object_get(spec->directories, spec->workspace_target))
		return box_fail_errno(error, "cannot use the workspace %s", spec->workspace);
	json_auto_t *settings = box_spec_to_json(spec, BOX_SPEC_NAMED);

	json_object_del(settings, "checkpoint"); /* it is no right, and each call says it anew */
	json_object_set(settings, "given", spec->directories);
	json_object_set_new(settings, "owner", adopt_owner());
	if (spec->bound)
		json_object_set_new(settings, "bound", box_json_from_strv(spec->bound));
	g_autofree char *text = box_json_dump(settings);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
	const char *path = box_json_string(settings, "workspace");
	size_t length = strlen(path), start = box_utf8_ceil(path, length - MIN(length, MAX_PATH_IN_NAME), length);

	spec->session = g_strdup_printf("%s@%.12s", path + start, digest);
	spec->automatic = true;
	return true;
}

/* The keeper still has to hear what was asked for, since it adds new mounts, and may have been replaced by then. */
static struct box_spec *join(const json_t *description, struct box_spec *wanted, GError **error)
{
	g_autoptr(BoxSpec) running = box_spec_from_json(description);

	box_spec_complete(running, wanted);
	running->checkpoint |= wanted->checkpoint;
	box_spec_set_workspace(running, running->workspace);
	if (!box_host_path_add_twins(running, wanted, error) || !box_spec_check_agreement(running, wanted, error))
		return NULL;
	for (guint i = 0; i < wanted->mounts->len; i++) {
		const struct box_mount *mount = wanted->mounts->pdata[i];

		if (!box_spec_find_mount(running, mount->target) || box_spec_skill_path(running, mount->target))
			box_spec_set_mount(running, mount);
	}
	return g_steal_pointer(&running);
}

/* A tool that starts no sandbox makes or changes the session too. A full disk does not keep it from reading. */
static void note_use_asleep(const struct box_spec *spec)
{
	g_autoptr(GError) failure = NULL;
	bool lost;

	if (!box_record_save_asleep(spec, &lost, &failure) && !spec->automatic)
		box_warn("%s", failure->message);
	if (lost)
		box_session_report_restart(spec->session);
}

static void use_own_session(const struct box_spec *spec)
{
	g_autofree char *record = box_record_path(spec, BOX_RECORD_SUFFIX);

	/* Without a record it has never run a command. */
	if (access(record, F_OK) == 0 && !box_keep_awake(spec->tenant, spec->session))
		note_use_asleep(spec);
}

static json_t *describe_running(const struct box_spec *spec, enum box_tool_use use, GError **error)
{
	json_auto_t *fields = json_pack("{sb sb so}", "use", use != BOX_TOOL_LOOKS, "by_path",
					use == BOX_TOOL_USES_FILES, "wanted", box_spec_to_json(spec, BOX_SPEC_PRIVATE));
	struct box_request show = { .op = "show", .fields = fields, .tenant = spec->tenant, .session = spec->session };

	return box_ask(&show, PATIENCE_MS, error);
}

static struct box_spec *find_named_session(struct box_spec *wanted, enum box_tool_use use, GError **error)
{
	g_autoptr(BoxSpec) spec = wanted;
	g_autoptr(GError) failure = NULL;
	json_auto_t *reply = describe_running(spec, use, &failure);
	bool restarted;

	if (reply)
		return join(json_object_get(reply, "session"), spec, error);
	if (!box_error_is(failure, BOX_SESSION_NOT_FOUND)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return NULL;
	}
	if (!box_session_recall(spec, &restarted, error))
		return NULL;
	if (use == BOX_TOOL_USES_FILES)
		note_use_asleep(spec);
	return g_steal_pointer(&spec);
}

static struct box_spec *find_spec(const struct box_flags *flags, enum box_tool_use use, GError **error)
{
	g_autoptr(BoxSpec) spec = box_spec_from_flags(flags, error);

	if (!spec || (!spec->session && !name_own_session(spec, error)) || !box_activation_load(spec, error))
		return NULL;
	if (!spec->automatic)
		return find_named_session(g_steal_pointer(&spec), use, error);
	if (use == BOX_TOOL_USES_FILES)
		use_own_session(spec);
	return g_steal_pointer(&spec);
}

struct box_spec *box_tool_spec_for(const struct box_flags *flags, enum box_tool_use use, GError **error)
{
	struct box_spec *spec = find_spec(flags, use, error);

	if (spec)
		box_audit_set_scope(spec);
	return spec;
}

struct box_spec *box_tool_spec(const struct box_flags *flags, GError **error)
{
	return box_tool_spec_for(flags, BOX_TOOL_USES_FILES, error);
}
