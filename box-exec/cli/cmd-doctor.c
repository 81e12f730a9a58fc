/* box doctor: finds out what works by setting up a whole sandbox on each backend and running a command in it. */
#include "box-exec/backends/select.h"
#include "box-exec/cli/commands.h"
#include "box-exec/cli/doctor-disk.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/job.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/spec/mount.h"

#include <stdio.h>

enum {
	PROBE_TIMEOUT_SEC = 30
};

static bool run_probe(struct box_spec *spec, json_t *finding, GError **error)
{
	struct box_launch launch = { .script = "exit 0" };
	json_auto_t *fields = json_pack("{si}", "timeout_sec", PROBE_TIMEOUT_SEC);

	spec->log = false;
	json_auto_t *reply = box_ask(
		&(struct box_request){ .op = "run", .fields = fields, .spec = spec, .launch = &launch }, 0, error);
	const json_t *result = json_object_get(reply, "result");

	if (!reply)
		return false;
	json_object_update(finding, json_object_get(reply, "enforcement"));
	return box_json_bool(result, "ok") ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, "try `box exec -c true` to see its message",
			"the sandbox starts, but /bin/sh fails in it with status %d",
			(int)box_json_int(result, "exit_code"));
}

/* A second sandbox, with an empty allow-list. A backend is of use even if that one fails. */
static void examine_network(struct box_spec *spec, json_t *finding)
{
	json_auto_t *second = json_object();
	g_autoptr(GError) error = NULL;

	box_spec_set_network(spec, BOX_NETWORK_LIST, (char *[]){ NULL });
	if (run_probe(spec, second, &error))
		json_object_set(finding, "warnings", json_object_get(second, "warnings"));
	else
		json_array_append_new(json_object_get(finding, "warnings"),
				      json_pack("{so so}", "problem", box_json_text(error->message), "fix",
						box_json_text(box_error_hint(error))));
}

/*
 * Whether overlayfs works shows only with an image, and any will do, even one that has no shell. Nobody has chosen to
 * run that one, so it gets neither the workspace nor a network.
 */
static void examine_overlay(struct box_spec *spec, json_t *finding)
{
	g_autofree char *store = box_images_path();
	json_auto_t *entries = box_image_entries(store, NULL), *another = json_object();
	json_t *warnings = json_object_get(finding, "warnings"), *warning;
	size_t i;

	spec->image = g_strdup(box_json_string(json_array_get(entries, 0), "id"));
	spec->read_only_root = spec->trial = true;
	g_clear_pointer(&spec->workspace, g_free);
	box_spec_set_network(spec, BOX_NETWORK_OFF, NULL);
	if (spec->image)
		run_probe(spec, another, NULL);
	json_array_foreach (json_object_get(another, "warnings"), i, warning)
		if (g_str_has_prefix(box_json_string(warning, "problem"), NO_OVERLAY_PROBLEM))
			json_array_append(warnings, warning);
}

/* With a real workspace, since whether its file system can be id-mapped is part of the answer. */
static json_t *examine(const char *backend, const char *workspace, bool trial)
{
	g_autoptr(BoxSpec) spec = box_spec_new(NULL);
	g_autoptr(GError) error = NULL;
	json_t *finding = json_pack("{ss sb sn s{} s[] s[] s[] sn sn}", "name", backend, "usable", false, "isolated",
				    "limits", "unenforced", "stand_ins", "warnings", "error", "hint");

	g_free(spec->backend);
	spec->backend = g_strdup(backend);
	spec->workspace = g_strdup(workspace);
	spec->trial = trial;
	json_object_set_new(finding, "usable", json_boolean(run_probe(spec, finding, &error)));
	if (error) {
		json_object_update_new(finding, box_error_to_json(error));
		json_object_del(finding, "ok");
	} else if (backend_has_proxy(backend)) {
		examine_network(spec, finding);
		if (!spec->image && box_backend_find(backend)->mounts_image)
			examine_overlay(spec, finding);
	}
	return finding;
}

static void print_line(const char *label, const char *text)
{
	g_autofree char *printable = text ? box_printable(text) : NULL;

	if (printable)
		printf("  %-8s %s\n", label, printable);
}

static void print_finding(json_t *finding, const char *chosen)
{
	const char *name = box_json_string(finding, "name"), *limit;
	const char *otherwise = g_strcmp0(box_json_string(finding, "code"), "not_tried") ? "not usable" : "not tried";
	json_t *value;
	size_t i;

	printf("%s: %s%s\n", name, box_json_bool(finding, "usable") ? "usable" : otherwise,
	       g_strcmp0(name, chosen) == 0 ? ", and the one in use" : "");
	json_object_foreach (json_object_get(finding, "limits"), limit, value)
		print_line(limit, json_string_value(value));
	json_array_foreach (json_object_get(finding, "warnings"), i, value) {
		print_line("warning", box_json_string(value, "problem"));
		print_line("fix", box_json_string(value, "fix"));
	}
	print_line("cause", box_json_string(finding, "error"));
	print_line("fix", box_json_string(finding, "hint"));
}

static void print_disk(const json_t *disk)
{
	const json_t *commands = json_object_get(disk, "commands");

	printf("disk cap (--disk): %s\n", box_json_string(disk, "cap"));
	print_line("cause", box_json_string(disk, "cause"));
	print_line("fix", box_json_string(disk, "fix"));
	for (size_t i = 0; i < json_array_size(commands); i++)
		print_line("", json_string_value(json_array_get(commands, i)));
}

/* Only a backend that commands would use may download or pay for anything. Returns the name of that one. */
static const char *examine_all(json_t *findings, const char *workspace, GError **error)
{
	g_autoptr(BoxSpec) spec = box_spec_new(NULL);
	const struct box_abilities *backend;
	json_auto_t *tried = json_object();
	bool valid = backend_check_name(spec->backend, error) && box_config_require_enabled("running commands", error);
	bool goes_on = valid, engine_first = box_backend_prefers_engine(spec->private_path, spec->image);
	const char *chosen = NULL;

	for (int turn = 0; goes_on && (backend = box_backend_candidate(spec->backend, engine_first, turn)); turn++) {
		const char *name = backend->name;
		json_t *finding = examine(name, workspace, false);

		json_object_set_new(tried, name, finding);
		chosen = box_json_bool(finding, "usable") ? name : NULL;
		goes_on = g_strcmp0(box_json_string(finding, "code"), "backend_unavailable") == 0;
	}
	for (backend = box_backends; backend->name; backend++) {
		json_t *finding = json_incref(json_object_get(tried, backend->name));

		json_array_append_new(findings, finding ? finding : examine(backend->name, workspace, true));
	}
	if (valid && !chosen)
		box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "the backend \"%s\" is not usable here", spec->backend);
	return chosen;
}

static char *choose_workspace(const struct box_flags *flags, GError **error)
{
	g_autofree char *tenant = NULL;

	if (flags->workspace)
		return box_mount_check_workspace(flags->workspace, error);
	/* Among several tenants, the directory that holds all their workspaces serves as well as any. */
	if (flags->tenant && !box_choose_tenant(flags->tenant, &tenant, error))
		return NULL;
	return box_mount_default_workspace(tenant, error);
}

static int run_doctor(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	g_autofree char *workspace = choose_workspace(flags, error);
	g_autoptr(GError) verdict = NULL;
	json_auto_t *findings = json_array();

	if (!workspace)
		return 0;
	const char *chosen = examine_all(findings, workspace, &verdict);
	json_auto_t *disk = doctor_examine_disk(chosen, workspace);

	if (flags->json) {
		json_t *report = verdict ? box_error_to_json(verdict) : json_pack("{sb}", "ok", true);

		json_object_update_new(report,
				       json_pack("{ss? sO sO}", "backend", chosen, "backends", findings, "disk", disk));
		box_json_print_new(report);
		return verdict ? BOX_EXIT_FAILURE : 0;
	}
	for (size_t i = 0; i < json_array_size(findings); i++)
		print_finding(json_array_get(findings, i), chosen);
	print_disk(disk);
	fflush(stdout);
	*error = g_steal_pointer(&verdict);
	return 0;
}

static const GOptionEntry workspace_options[] = { BOX_WORKSPACE_OPTION, G_OPTION_ENTRY_NULL };

const struct box_command doctor_command = {
	.name = "doctor",
	.summary = "Try each backend, and say what it enforces or how to fix it",
	.options = { workspace_options, box_profile_options },
	.run = run_doctor,
};
