#include "common/client/session-recall.h"

#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/client/session-record.h"
#include "common/settings/ports.h"
#include "common/spec/git-access.h"
#include "common/spec/host-path.h"
#include "common/spec/mount.h"
#include "common/spec/secrets.h"
#include "common/spec/skill-place.h"

static bool is_given(const struct box_spec *spec, const char *field)
{
	return box_json_contains(spec->given, field);
}

/* The rules for mounts may have been tightened since. */
static bool inherit_workspace(struct box_spec *spec, const struct box_spec *was, const json_t *record, GError **error)
{
	g_autofree char *id = box_directory_id(was->workspace);

	if (!is_given(was, "workspace") && g_strcmp0(was->workspace, spec->workspace) == 0)
		return true;
	g_clear_error(&spec->unusable_workspace);
	box_spec_set_workspace(spec, was->workspace);
	box_git_describe(spec);
	json_object_del(spec->directories, spec->workspace_target);
	box_spec_identify(spec);
	if (!id || !box_record_has_workspace(record, spec))
		return box_fail(error, BOX_SESSION_CONFLICT,
				"give its workspace with -w, or forget the session with `box session stop`",
				"the workspace of the session \"%s\", %s, has been moved, removed or replaced",
				spec->session, was->workspace);
	g_autofree char *allowed = box_mount_check_workspace(was->workspace, error);

	return allowed != NULL;
}

/* Files and skills are replaced as a matter of course, so those go by their paths, which must have no new symlink. */
static bool is_still_there(const struct box_mount *mount, const char *id)
{
	g_autofree char *resolved = box_resolve_existing(mount->source), *now = box_directory_id(mount->source);

	if (!g_str_equal(resolved, mount->source))
		return false;
	return id ? box_same_directory(id, mount->source, now, mount->source)
		  : g_file_test(mount->source, G_FILE_TEST_EXISTS);
}

/* Without a read-only mount in the workspace, what it covered would be writable. */
static bool do_without(const struct box_spec *spec, const struct box_mount *mount, GError **error)
{
	if (!mount->writable && box_path_beneath(mount->target, spec->workspace_target) &&
	    g_file_test(mount->source, G_FILE_TEST_EXISTS))
		return box_fail(error, BOX_SESSION_CONFLICT,
				"give that --mount again, or forget the session with `box session stop`",
				"%s, which the session \"%s\" has read-only at %s, has been replaced", mount->source,
				spec->session, mount->target);
	box_warn("the session \"%s\" no longer has a mount at %s: %s has been moved, removed or replaced",
		 spec->session, mount->target, mount->source);
	return true;
}

static bool inherit_mount(struct box_spec *spec, const struct box_mount *mount, const json_t *record, GError **error)
{
	const char *skill = box_spec_skill_path(spec, mount->target);

	if (skill) {
		g_autofree char *name = g_strndup(skill, strcspn(skill, "/"));

		if (box_spec_binds(spec, name) && is_still_there(mount, NULL))
			box_spec_set_mount(spec, mount);
		return true;
	}
	/* The keeper has added it for git, and the next will too. */
	if (box_path_beneath(mount->source, spec->private_path) && g_str_has_suffix(mount->target, "/.git"))
		return true;
	if (!is_still_there(mount, box_json_string(json_object_get(record, "directories"), mount->target)))
		return do_without(spec, mount, error);
	struct box_mount *allowed = box_mount_check(spec, mount->source, mount->target, mount->writable, error);

	if (!allowed)
		return box_refine(error, BOX_BAD_MOUNT, "the session was made with it: use `box session stop`");
	g_ptr_array_add(spec->mounts, allowed);
	return true;
}

static bool inherit_mounts(struct box_spec *spec, const struct box_spec *was, const json_t *record, GError **error)
{
	for (guint i = 0; i < was->mounts->len; i++) {
		const struct box_mount *mount = was->mounts->pdata[i];

		if (!box_spec_find_mount(spec, mount->target) && !inherit_mount(spec, mount, record, error))
			return false;
	}
	box_spec_sort_mounts(spec);
	return true;
}

/* A profile that the config locks requires its rights, and so counts as given. */
static bool has_new_profile(const struct box_spec *spec, const struct box_spec *was)
{
	return (is_given(spec, "profile") || is_given(spec, "workspace_writable")) &&
	       g_strcmp0(spec->profile, was->profile) != 0;
}

/* What a flag gave is taken, and what the settings gave only where the caller's are for another profile. */
static bool inherit_secrets(struct box_spec *spec, const struct box_spec *was, bool other_settings, GError **error)
{
	if (is_given(spec, "secrets"))
		return box_spec_set_secrets(spec, spec->secrets, error);
	if (spec->network_mode == BOX_NETWORK_OFF ||
	    (spec->network_mode == BOX_NETWORK_ON && !is_given(was, "secrets")))
		return box_spec_set_secrets(spec, NULL, error);
	if (is_given(was, "secrets"))
		box_spec_mark_given(spec, "secrets");
	return !(is_given(was, "secrets") || other_settings) || box_spec_set_secrets(spec, was->secrets, error);
}

/* A caller's rule for a port replaces the record's, whose place on the host may have been taken meanwhile. */
static void inherit_ports(struct box_spec *spec, const struct box_spec *was)
{
	g_auto(GStrv) asked = g_strdupv(spec->publish);
	struct box_port rule;

	for (char **text = was->publish; text && *text; text++)
		if (box_port_parse(*text, &rule, NULL) && !box_ports_include(asked, rule.port))
			box_ports_add(&spec->publish, *text);
}

static bool inherit_settings(struct box_spec *spec, const struct box_spec *was, GError **error)
{
	bool same_profile = !has_new_profile(spec, was), other_settings = g_strcmp0(spec->profile, was->profile) != 0;

	/* Both --network and --allow-host mark this one as given. */
	if (same_profile && !is_given(spec, "allow_hosts")) {
		if (was->network_implied && was->network_mode != BOX_NETWORK_LIST)
			box_spec_imply_network(spec);
		else
			box_spec_set_network(spec, was->network_mode, was->allow_hosts);
		if (is_given(was, "allow_hosts"))
			box_spec_mark_given(spec, "allow_hosts");
	}
	if (same_profile)
		inherit_ports(spec, was);
	box_spec_inherit(spec, was, same_profile);
	if (is_given(was, "workspace"))
		box_spec_mark_given(spec, "workspace");
	return !same_profile || inherit_secrets(spec, was, other_settings, error);
}

static void start_anew(struct box_spec *spec, const struct box_spec *was)
{
	if (g_strcmp0(spec->workspace, was->workspace) == 0)
		box_warn("%s is not the directory that the session \"%s\" was made on, so this is a new session",
			 spec->workspace, spec->session);
	for (guint i = spec->mounts->len; i-- > 0;) {
		const char *skill = box_spec_skill_path(spec, ((struct box_mount *)spec->mounts->pdata[i])->target);

		if (skill && box_json_contains(spec->activated, box_skill_of_place(skill)))
			g_ptr_array_remove_index(spec->mounts, i);
	}
	json_array_clear(spec->activated);
}

bool box_session_recall(struct box_spec *spec, bool *restarted, GError **error)
{
	json_auto_t *record = NULL;

	*restarted = false;
	if (!box_record_load(spec, &record, error))
		return false;
	g_autofree char *notice = record ? box_record_take_notice(spec) : NULL;

	if (notice)
		box_warn("session \"%s\": %s", spec->session, notice);
	box_spec_identify(spec);
	if (!record || spec->automatic) {
		*restarted = box_json_bool(record, "started");
		return box_spec_check_startable(spec, error);
	}
	g_autoptr(BoxSpec) was = box_spec_from_json(record);

	if (is_given(spec, "workspace") && !box_record_has_workspace(record, spec)) {
		start_anew(spec, was);
		return true;
	}
	/* The mounts are checked under the caller's profile, as they were when they were given. */
	if ((!is_given(spec, "workspace") && !inherit_workspace(spec, was, record, error)) ||
	    !inherit_mounts(spec, was, record, error))
		return false;
	if (!inherit_settings(spec, was, error) || !box_host_path_add_twins(spec, spec, error))
		return false;
	box_spec_identify(spec);
	*restarted = box_json_bool(record, "started");
	return true;
}

void box_session_report_restart(const char *session)
{
	if (!box_json_flag_result("restarted"))
		box_warn("the session \"%s\" was restarted: its processes, /tmp and $HOME are gone", session);
}
