#include "box-mcp/servers/server.h"

#include "box-mcp/servers/caches.h"
#include "box-mcp/servers/mounts.h"
#include "box-mcp/servers/program.h"
#include "box-mcp/servers/reach.h"
#include "box-mcp/servers/registry.h"
#include "box-mcp/servers/remote.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/entry-point.h"
#include "common/options/flag-values.h"
#include "common/options/spec-flags.h"
#include "common/settings/config.h"
#include "common/settings/profile-flags.h"
#include "common/settings/profile.h"
#include "common/settings/setting.h"
#include "common/skills/activation.h"
#include "common/spec/abilities.h"
#include "common/spec/mount.h"
#include "common/spec/secrets.h"
#include "common/toolchains/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
	START_TIMEOUT_SEC = 300,
	CALL_TIMEOUT_SEC = 300,
	MAX_START_TIMEOUT_SEC = 86400,
};

static char *session, *workspace, **skills, **tools, *start_timeout;

const GOptionEntry server_placement_options[] = {
	BOX_VALUE("session", 's', &session, "NAME", "share this session, starting it if need be"),
	BOX_VALUE("workspace", 'w', &workspace, "DIR", "the directory seen as /workspace; by default an empty one"),
	BOX_PROTECTION_OPTIONS,
	BOX_VALUES("skill", 0, &skills, "NAME", "mount this skill, read-only, at /workspace/.skills/NAME"),
	G_OPTION_ENTRY_NULL,
};

const GOptionEntry server_hosting_options[] = {
	BOX_VALUE("start-timeout", 0, &start_timeout, "SECONDS", "how long it may take to start; by default 300"),
	BOX_VALUES("tools", 0, &tools, "A,B", "offer only these of its tools"),
	G_OPTION_ENTRY_NULL,
};

static const GOptionEntry *const tables[] = { SERVER_OPTIONS, server_hosting_options, NULL };

static bool check_text(const char *what, char *const *words, GError **error)
{
	for (; words && *words; words++)
		if (!g_utf8_validate(*words, -1, NULL))
			return box_fail(error, BOX_USAGE, NULL, "a server's %s must be UTF-8", what);
	return true;
}

/* The part before any colon is a path on the host. An empty one is left for the mount rules to refuse. */
static json_t *absolute_source(const char *text, const char *ends)
{
	size_t length = strcspn(text, ends);
	g_autofree char *source = g_strndup(text, length);
	g_autofree char *absolute = length ? box_absolute_path(source, NULL) : g_strdup("");
	g_autofree char *whole = g_strconcat(absolute, text + length, NULL);

	return box_json_text(whole);
}

static json_t *option_value(const GOptionEntry *row, const char *text)
{
	if (row->arg_data == &workspace)
		return absolute_source(text, "");
	return g_str_equal(row->long_name, "mount") ? absolute_source(text, ":") : json_string(text);
}

static bool record_option(const GOptionEntry *row, void *place, json_t *options, GError **error)
{
	if (row->arg == G_OPTION_ARG_NONE) {
		if (*(gboolean *)place)
			json_object_set_new(options, row->long_name, json_true());
		return true;
	}
	bool several = row->arg == G_OPTION_ARG_FILENAME_ARRAY;
	char *one[] = { several ? NULL : *(char **)place, NULL };
	char **given = several ? *(char ***)place : one;
	json_auto_t *values = json_array();

	if (!check_text(row->long_name, given, error))
		return false;
	for (; given && *given; given++)
		json_array_append_new(values, option_value(row, *given));
	if (json_array_size(values) > 0)
		json_object_set(options, row->long_name, several ? values : json_array_get(values, 0));
	return true;
}

static bool record_env(const struct box_flags *flags, json_t *env, GError **error)
{
	g_auto(GStrv) all = NULL;
	g_autofree char *workdir = NULL;
	double timeout_sec;

	if (!box_run_flags(flags, &timeout_sec, &workdir, &all, error))
		return false;
	/* The profile's are read at each start. */
	g_auto(GStrv) variables = box_parse_variables(flags->env, error);

	if (!variables || !check_text("variables", variables, error))
		return false;
	for (char **variable = variables; *variable; variable++) {
		char *equals = strchr(*variable, '=');

		*equals = '\0';
		json_object_set_new(env, *variable, json_string(equals + 1));
	}
	return true;
}

json_t *server_from_flags(const struct box_flags *flags, char *const *command, GError **error)
{
	if (!check_text("command", command, error))
		return NULL;
	g_autofree char *directory = g_get_current_dir();
	json_auto_t *server = json_pack("{so s{} s{} so so}", "command", box_json_from_strv(command), "env", "options",
					"path", box_json_text(g_getenv("PATH")), "directory", box_json_text(directory));

	for (const GOptionEntry *const *table = tables; *table; table++)
		for (const GOptionEntry *row = *table; row->long_name; row++)
			if (!g_str_equal(row->long_name, "env") &&
			    !record_option(row, box_option_place(row, flags), json_object_get(server, "options"),
					   error))
				return NULL;
	if (flags->secrets)
		json_object_set_new(server, "secrets", box_secret_values(flags->secrets, NULL));
	return record_env(flags, json_object_get(server, "env"), error) ? json_incref(server) : NULL;
}

json_t *server_from_command_line(const struct box_flags *flags, char *const *command, GError **error)
{
	if (*command || flags->image)
		return server_from_flags(flags, *command ? command : (char *[]){ BOX_ENTRY_POINT, NULL }, error);
	box_fail(error, BOX_USAGE, "give it after --, or give an --image to run its entry point",
		 "the server's COMMAND is missing");
	return NULL;
}

bool server_same(const json_t *one, const json_t *other)
{
	static const char *const keys[] = { "command", "env", "options", "secrets", "url", "headers" };

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		const json_t *value = json_object_get(one, keys[i]);

		if (value && !json_equal(value, json_object_get(other, keys[i])))
			return false;
	}
	return true;
}

/* A record's options, as if they had been typed. The config has them too, until end_replay. */
struct replay {
	struct box_flags flags;
	char **skills, **tools, *start_timeout;
	GPtrArray *vectors;
};

static char **env_vector(json_t *env)
{
	GPtrArray *vector = g_ptr_array_new();
	const char *key;
	json_t *value;

	json_object_foreach (env, key, value)
		g_ptr_array_add(vector, g_strconcat(key, "=", json_string_value(value), NULL));
	g_ptr_array_add(vector, NULL);
	return (char **)g_ptr_array_free(vector, FALSE);
}

static void *replay_place(const GOptionEntry *row, struct replay *replay)
{
	if (row->arg_data == &session)
		return &replay->flags.session;
	if (row->arg_data == &workspace)
		return &replay->flags.workspace;
	if (row->arg_data == &skills)
		return &replay->skills;
	if (row->arg_data == &tools)
		return &replay->tools;
	return row->arg_data == &start_timeout ? &replay->start_timeout : box_option_place(row, &replay->flags);
}

static void replay_option(const GOptionEntry *row, const json_t *server, struct replay *replay)
{
	const json_t *value = json_object_get(json_object_get(server, "options"), row->long_name);
	void *place = replay_place(row, replay);

	if (row->arg == G_OPTION_ARG_NONE) {
		*(gboolean *)place = json_is_true(value);
	} else if (row->arg == G_OPTION_ARG_FILENAME) {
		*(const char **)place = json_string_value(value);
	} else {
		char **vector = place == &replay->flags.env ? env_vector(json_object_get(server, "env"))
				: value                     ? box_json_to_strv(value)
							    : NULL;

		g_ptr_array_add(replay->vectors, vector);
		*(char ***)place = vector;
	}
}

/* An option that a later box has stored may be a restriction, so a server does not start without it. */
static bool begin_replay(const json_t *server, struct replay *replay, const char *tenant_flag, GError **error)
{
	json_auto_t *unknown = json_copy(json_object_get(server, "options"));

	*replay = (struct replay){ .flags.tenant = (char *)tenant_flag,
				   .flags.secret_values = json_object_get(server, "secrets"),
				   .vectors = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev) };
	box_config_mark();
	for (const GOptionEntry *const *table = tables; *table; table++) {
		for (const GOptionEntry *row = *table; row->long_name; row++) {
			replay_option(row, server, replay);
			json_object_del(unknown, row->long_name);
		}
	}
	if (json_object_size(unknown) > 0)
		return box_fail(error, BOX_BAD_CONFIG, "upgrade box, or add the server again",
				"this version of box lacks the server's option --%s",
				json_object_iter_key(json_object_iter(unknown)));
	return box_flags_configure(&replay->flags, error);
}

static void end_replay(struct replay *replay)
{
	g_ptr_array_unref(replay->vectors);
	box_config_revert();
}

static struct box_spec *own_sandbox(struct box_flags flags, GError **error)
{
	/* With a session named, a default workspace that cannot be used is no error. It is dropped below. */
	flags.session = "mcp";
	flags.for_stranger = true;
	flags.needs_network = !flags.profile;
	struct box_spec *spec = box_spec_from_flags(&flags, error);

	if (!spec)
		return NULL;
	g_clear_pointer(&spec->session, g_free);
	g_clear_error(&spec->unusable_workspace);
	if (!flags.workspace)
		box_spec_set_workspace(spec, NULL);
	/* The ports in the config are the agent's. */
	if (!flags.publish && !(flags.profile && box_profile_flag(box_profile_current(), "publish")))
		g_clear_pointer(&spec->publish, g_strfreev);
	if (!flags.profile && !flags.memory)
		spec->memory_mb = box_config_int("default_memory_mb");
	return spec;
}

static bool runs_entry_point(const json_t *server)
{
	return g_strcmp0(json_string_value(json_array_get(json_object_get(server, "command"), 0)), BOX_ENTRY_POINT) ==
	       0;
}

/* A shared session is the agent's, so it gets none of a server's more generous defaults. */
static struct box_spec *describe(const json_t *server, const struct replay *replay, struct box_launch *launch,
				 GError **error)
{
	const struct box_flags *given = &replay->flags;
	double seconds;

	if (!box_config_require_enabled("hosting MCP servers", error) ||
	    (replay->start_timeout && !box_parse_real("--start-timeout", replay->start_timeout, 0.001,
						      MAX_START_TIMEOUT_SEC, &seconds, error)) ||
	    !box_run_flags(given, &seconds, &launch->workdir, &launch->env, error))
		return NULL;
	g_autoptr(BoxSpec) spec = given->session ? box_spec_from_flags(given, error) : own_sandbox(*given, error);
	const char *directory = box_json_string(server, "directory");

	if (!spec || !box_skills_add_mounts(spec, replay->skills, NULL, error) ||
	    (given->session && !box_activation_load(spec, error)))
		return NULL;
	launch->argv = box_json_to_strv(json_object_get(server, "command"));
	if (remote_is(server))
		return remote_describe(server, spec, launch, error) ? g_steal_pointer(&spec) : NULL;
	if (!launch->workdir && !spec->workspace && directory && box_mount_holding(spec, directory) &&
	    !runs_entry_point(server))
		launch->workdir = g_strdup(directory);
	return box_spec_check_apart(spec, launch, error) ? g_steal_pointer(&spec) : NULL;
}

/* Each image has its own entry point, and two servers must not share their files. */
static json_t *identify_command(const json_t *server, const struct box_spec *spec)
{
	json_t *command = json_object_get(server, "command");

	return runs_entry_point(server) ? json_pack("[s? O]", spec->image, command) : json_incref(command);
}

/* A server without a name is known by its command and its workspace. */
static char *cache_name(const char *name, const json_t *server, const struct box_spec *spec)
{
	if (name)
		return g_strdup(name);
	json_auto_t *words = identify_command(server, spec);
	g_autofree char *command = box_json_dump(words);
	g_autofree char *identity =
		g_strconcat(command, box_json_string(json_object_get(server, "options"), "workspace"), NULL);
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);

	return g_strndup(hash, 32);
}

/* In a shared session the agent could write to them, and a locked profile lets nothing be written to the host. */
static bool may_keep_files(const struct box_spec *spec)
{
	return !spec->session && box_backend_candidate(spec->backend, spec->image, 0)->live_mounts &&
	       !(box_profile_current()->locked && !spec->workspace_writable);
}

static bool give_cache(const char *name, const json_t *server, struct box_spec *spec, struct box_launch *launch,
		       const char *tenant_flag, GError **error)
{
	if (!may_keep_files(spec))
		return true;
	g_autofree char *own = cache_name(name, server, spec);
	g_autofree char *path = caches_hold(name ? "cache" : "run-cache", own, tenant_flag, error);

	if (!path)
		return false;
	g_autofree char *source = box_resolve_existing(path);
	const char *inside = mounts_are_absent(spec) ? source : BOX_HOME "/.cache";
	g_autofree char *npm = g_build_filename(inside, "npm", NULL);
	g_autofree char *pythons = g_build_filename(inside, "uv-python", NULL);

	if (!mounts_are_absent(spec) && !box_spec_find_mount(spec, inside))
		g_ptr_array_add(spec->mounts, box_mount_new(source, inside, true));
	launch->env = g_environ_setenv(launch->env, "XDG_CACHE_HOME", inside, FALSE);
	launch->env = g_environ_setenv(launch->env, "npm_config_cache", npm, FALSE);
	launch->env = g_environ_setenv(launch->env, "UV_PYTHON_INSTALL_DIR", pythons, FALSE);
	return true;
}

static bool has_files_in_workspace(const struct box_spec *spec)
{
	for (guint i = 0; i < spec->mounts->len; i++)
		if (box_path_beneath(((const struct box_mount *)spec->mounts->pdata[i])->target,
				     spec->workspace_target))
			return true;
	return spec->workspace != NULL;
}

/* Without a name, mounts count too: one command line that is given two projects must not carry data between them. */
static char *home_name(const char *name, const json_t *server, const struct box_spec *spec)
{
	if (name)
		return g_strdup(name);
	const json_t *options = json_object_get(server, "options");
	json_auto_t *identity = json_pack("[o O? O?]", identify_command(server, spec),
					  json_object_get(options, "workspace"), json_object_get(options, "mount"));
	g_autofree char *text = box_json_dump(identity);
	g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

	return g_strndup(hash, 32);
}

/* The server may change its home's mode, so it is the directory above that keeps other users out. */
static bool give_home(const char *name, const json_t *server, struct box_spec *spec, struct box_launch *launch,
		      const char *tenant_flag, GError **error)
{
	if (!may_keep_files(spec) || box_spec_find_mount(spec, BOX_HOME))
		return true;
	const char *place = name ? "home" : "run-home";
	g_autofree char *own = home_name(name, server, spec);
	BOX_AUTO_FD int homes = registry_open_directory(place, tenant_flag, error);
	g_autofree char *parent = homes < 0 ? NULL : registry_place(place, tenant_flag, error);

	if (!parent)
		return false;
	if (mkdirat(homes, own, 0700) < 0 && errno != EEXIST)
		return box_fail_errno(error, "cannot make the server's home in %s", parent);
	g_autofree char *path = g_build_filename(parent, own, NULL);
	g_autofree char *source = box_resolve_existing(path);
	const char *inside = mounts_are_absent(spec) ? source : BOX_HOME;

	if (mounts_are_absent(spec))
		launch->env = g_environ_setenv(launch->env, "HOME", source, FALSE);
	else
		g_ptr_array_add(spec->mounts, box_mount_new(source, inside, true));
	/* Some servers keep their data where they start, and an empty workspace goes with the sandbox. */
	if (!launch->workdir && !has_files_in_workspace(spec) && !runs_entry_point(server))
		launch->workdir = g_strdup(inside);
	return true;
}

bool server_forget_home(const char *name, const char *tenant_flag, GError **error)
{
	BOX_AUTO_FD int homes = registry_open_directory("home", tenant_flag, error);

	return homes >= 0 && (box_remove_tree(homes, name) || errno == ENOENT ||
			      box_fail_errno(error, "cannot remove the home of the server %s", name));
}

static void pass_proxies(struct box_launch *launch)
{
	static const char *const names[] = { "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
					     "http_proxy", "https_proxy", "all_proxy", "no_proxy" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (g_getenv(names[i]))
			launch->env = g_environ_setenv(launch->env, names[i], g_getenv(names[i]), FALSE);
}

static void pass_certificates(struct box_spec *spec, struct box_launch *launch)
{
	static const char *const names[] = { "SSL_CERT_FILE",      "SSL_CERT_DIR",   "NODE_EXTRA_CA_CERTS",
					     "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT",
					     "GIT_SSL_CAINFO" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const char *value = g_getenv(names[i]);
		g_autoptr(GError) refusal = NULL;
		char path[PATH_MAX];

		if (!value || g_environ_getenv(launch->env, names[i]) || !realpath(value, path))
			continue;
		if (spec->secrets && g_file_test(path, G_FILE_TEST_IS_REGULAR))
			box_spec_trust(spec, path);
		else if (mounts_add(spec, path, &refusal))
			launch->env = g_environ_setenv(launch->env, names[i], path, TRUE);
		else
			box_warn("%s is not passed on: %s", names[i], refusal->message);
	}
}

static bool equip(const json_t *server, struct box_spec *spec, struct box_launch *launch, GError **error)
{
	if (spec->network_mode == BOX_NETWORK_ON)
		pass_proxies(launch);
	if (!mounts_show_system(spec))
		return true;
	if (spec->network_mode != BOX_NETWORK_OFF)
		pass_certificates(spec, launch);
	return remote_is(server) || program_provide(spec, launch, box_json_string(server, "path"),
						    box_json_string(server, "directory"), error);
}

bool server_prepare(const char *name, const json_t *server, struct box_spec **spec, struct box_launch *launch,
		    const char *tenant_flag, GError **error)
{
	struct replay replay;

	*launch = (struct box_launch){ 0 };
	*spec = begin_replay(server, &replay, tenant_flag, error) ? describe(server, &replay, launch, error) : NULL;
	if (*spec && !(equip(server, *spec, launch, error) &&
		       (remote_is(server) || (give_home(name, server, *spec, launch, tenant_flag, error) &&
					      give_cache(name, server, *spec, launch, tenant_flag, error)))))
		g_clear_pointer(spec, box_spec_free);
	end_replay(&replay);
	if (!*spec)
		box_launch_clear(launch);
	return *spec != NULL;
}

static struct server_rights rights_in(const struct box_spec *spec, const struct box_spec *bound)
{
	/* A shared session has the rights of whoever started it. */
	if (!spec || spec->session || mounts_are_absent(spec))
		return (struct server_rights){ .writes = true, .network = true };
	struct server_rights rights = { .writes = spec->workspace && spec->workspace_writable,
					.network = !reach_is_within(spec, bound) };

	for (guint i = 0; i < spec->mounts->len; i++)
		rights.writes |= ((const struct box_mount *)spec->mounts->pdata[i])->writable;
	return rights;
}

/* This process's own profile says nothing of a server that another has started, so only the record's counts. */
struct server_rights server_rights(const json_t *server, const char *tenant_flag, const struct box_spec *bound)
{
	struct replay replay;
	g_auto(BoxLaunch) launch = { 0 };
	g_autoptr(GError) error = NULL;
	bool usable = begin_replay(server, &replay, tenant_flag, &error) &&
		      (replay.flags.profile || box_config_set("local.profile", "default", "a server's record", &error));
	g_autoptr(BoxSpec) spec = usable ? describe(server, &replay, &launch, &error) : NULL;

	end_replay(&replay);
	return rights_in(spec, bound);
}

char *server_hidden_paths(const json_t *server, const struct box_spec *spec, const struct box_launch *launch)
{
	if (remote_is(server))
		return NULL;
	g_autofree char *paths = mounts_explain(spec, launch, server);
	g_autofree char *service = reach_explain_localhost(spec, launch);

	return paths && service ? g_strconcat(paths, "; ", service, NULL) : g_strdup(paths ? paths : service);
}

bool server_check(const char *name, const json_t *server, const char *tenant_flag, GError **error)
{
	struct replay replay;
	g_auto(BoxLaunch) launch = { 0 };
	g_autoptr(BoxSpec) spec =
		begin_replay(server, &replay, tenant_flag, error) ? describe(server, &replay, &launch, error) : NULL;
	g_autoptr(GError) trouble = NULL;

	if (spec && !equip(server, spec, &launch, &trouble))
		box_warn("%s cannot start yet: %s; %s", name, trouble->message,
			 box_error_hint(trouble) ? box_error_hint(trouble) : "see box-mcp(1)");
	g_autofree char *hidden = spec ? server_hidden_paths(server, spec, &launch) : NULL;

	if (hidden)
		box_warn("%s: %s", name, hidden);
	end_replay(&replay);
	return spec != NULL;
}

static double seconds_in(const json_t *server, const char *option, double fallback)
{
	const char *text = box_json_string(json_object_get(server, "options"), option);
	double seconds;

	return text && box_text_to_number(text, &seconds) && seconds > 0 ? seconds : fallback;
}

double server_start_timeout_sec(const json_t *server)
{
	return seconds_in(server, "start-timeout", START_TIMEOUT_SEC);
}

double server_call_timeout_sec(const json_t *server)
{
	const char *typed = box_json_string(json_object_get(server, "options"), "profile");
	g_autofree char *name = g_ascii_strdown(typed ? typed : box_config_string("local.profile"), -1);
	const json_t *usual = box_profile_flag(box_profile_find(name), "timeout");

	return seconds_in(server, "timeout", usual ? json_number_value(usual) : CALL_TIMEOUT_SEC);
}
