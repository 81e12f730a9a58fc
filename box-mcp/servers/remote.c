#include "box-mcp/servers/remote.h"

#include "box-mcp/remote/settings.h"
#include "box-mcp/servers/mounts.h"
#include "common/base/json.h"
#include "common/base/program.h"
#include "common/base/spawn.h"
#include "common/settings/hosts.h"

#define HEADER_HINT "write it in quotes, as in --header 'Authorization: Bearer ${TOKEN}'"

enum {
	LONGEST_HEADERS = 64 << 10 /* together, and of the URL: each must fit in a variable */
};

bool remote_is(const json_t *server)
{
	return box_json_string(server, "url") != NULL;
}

static bool find_endpoint(const char *url, struct box_endpoint *endpoint, GError **error)
{
	bool secure = g_ascii_strncasecmp(url, "https://", strlen("https://")) == 0;
	g_autofree char *host = NULL;
	int port;

	if ((!secure && g_ascii_strncasecmp(url, "http://", strlen("http://")) != 0) || strlen(url) > LONGEST_HEADERS ||
	    !g_regex_match_simple("^[!-\\[\\]-~]+\\z", url, G_REGEX_RAW, 0) ||
	    !g_uri_split_network(url, G_URI_FLAGS_ENCODED, NULL, &host, &port, NULL) || port == 0 ||
	    !box_endpoint_set(endpoint, host, strlen(host),
			      port > 0 ? port
			      : secure ? 443
				       : 80))
		return box_fail(error, BOX_USAGE, "write it in ASCII, as in https://example.org/mcp",
				"the server's URL is not an http or https URL");
	/* The host is opened without being asked for, and a URL may come from a stranger's config. */
	return !box_endpoint_is_metadata(endpoint) ||
	       box_fail(error, BOX_USAGE, NULL, "the server's URL is at the address of a cloud's metadata service");
}

bool remote_set_url(json_t *server, const char *url, char **dropped, GError **error)
{
	static const char *const usable[] = { "network", "allow-host", "timeout", "start-timeout", "tools", "memory",
					      "cpus",    "pids",       "backend", "profile",       NULL };
	json_t *options = json_object_get(server, "options"), *value;
	struct box_endpoint endpoint;
	const char *key;
	void *next;

	if (!find_endpoint(url, &endpoint, error))
		return false;
	*dropped = json_object_size(json_object_get(server, "env")) > 0 ? g_strdup("env") : NULL;
	json_object_foreach_safe (options, next, key, value) {
		if (g_strv_contains(usable, key))
			continue;
		*dropped = *dropped ?: g_strdup(key);
		json_object_del(options, key);
	}
	json_object_del(server, "secrets");
	return json_object_update_new(server, json_pack("{ss s{} s{}}", "url", url, "headers", "env")) == 0;
}

/* To libcurl, "NAME;" is an empty header. */
static char *join_headers(const json_t *server)
{
	GString *lines = g_string_new(NULL);
	const char *name;
	json_t *value;

	json_object_foreach (json_object_get(server, "headers"), name, value)
		g_string_append_printf(lines, "%s%s%s%s", lines->len ? "\n" : "", name,
				       json_string_length(value) ? ": " : ";", json_string_value(value) ?: "");
	return g_string_free(lines, FALSE);
}

static bool check_header_name(const json_t *server, const char *name, GError **error)
{
	const char *other;
	json_t *value;

	if (!*name || name[strspn(name, HEADER_NAME_CHARACTERS)])
		return box_fail(error, BOX_USAGE, HEADER_HINT, "a header has no valid name");
	if (g_regex_match_simple("^(content-(length|type)|transfer-encoding|last-event-id|"
				 "mcp-(session-id|protocol-version|method|name))$",
				 name, G_REGEX_CASELESS, 0))
		return box_fail(error, BOX_USAGE, "leave it out", "box sets the header %s itself", name);
	json_object_foreach (json_object_get(server, "headers"), other, value)
		if (g_ascii_strcasecmp(name, other) == 0)
			return box_fail(error, BOX_USAGE, NULL, "the header %s is given twice", name);
	return true;
}

bool remote_add_header(json_t *server, const char *name, const char *value, GError **error)
{
	g_autofree char *bare = g_strstrip(g_strdup(value)), *earlier = join_headers(server);

	if (!check_header_name(server, name, error))
		return false;
	if (strlen(earlier) + strlen(name) + strlen(bare) > LONGEST_HEADERS)
		return box_fail(error, BOX_TOO_LARGE, NULL, "the headers are over the limit of %d KiB",
				LONGEST_HEADERS >> 10);
	if (g_regex_match_simple("[^\\t -~]", bare, G_REGEX_RAW, 0))
		return box_fail(error, BOX_USAGE, NULL,
				"the value of the header %s must be one line of printable ASCII", name);
	return json_object_set_new(json_object_get(server, "headers"), name, json_string(bare)) == 0;
}

static gboolean fill_in(const GMatchInfo *match, GString *text, void *unset)
{
	g_autofree char *name = g_match_info_fetch(match, 1);
	const char *value = box_getenv(name);

	if (value)
		g_string_append(text, value);
	else
		*(char **)unset = g_steal_pointer(&name);
	return !value;
}

static bool add_typed_header(json_t *server, const char *header, GError **error)
{
	const char *colon = strchr(header, ':');

	if (!colon)
		return box_fail(error, BOX_USAGE, HEADER_HINT, "a --header is not of the form 'NAME: VALUE'");
	g_autoptr(GRegex) variable = g_regex_new("\\$\\{(\\w+)\\}", G_REGEX_RAW, 0, NULL);
	g_autofree char *name = g_strndup(header, colon - header), *unset = NULL;
	g_autofree char *value = g_regex_replace_eval(variable, colon + 1, -1, 0, 0, fill_in, (void *)&unset, NULL);

	if (unset)
		return box_fail(error, BOX_USAGE, "export it first", "$%s is not set, and a --header needs it", unset);
	return remote_add_header(server, name, value, error);
}

bool remote_from_flags(json_t *server, const char *url, char *const *headers, GError **error)
{
	g_autofree char *dropped = NULL;

	if (!remote_set_url(server, url, &dropped, error))
		return false;
	if (dropped)
		return box_fail(error, BOX_USAGE, "leave it out; a token goes in a --header",
				"--%s is for a server that runs here, and not for one with a --url", dropped);
	for (; headers && *headers; headers++)
		if (!add_typed_header(server, *headers, error))
			return false;
	return true;
}

static bool open_host(struct box_spec *spec, const char *url, GError **error)
{
	struct box_endpoint endpoint;

	if (!find_endpoint(url, &endpoint, error))
		return false;
	if (spec->network_mode == BOX_NETWORK_OFF)
		return box_fail(error, BOX_USAGE, "leave out --network off, or choose another --profile",
				"a remote server cannot be reached without a network");
	if (spec->network_mode == BOX_NETWORK_ON && !spec->network_implied)
		return true;
	g_autofree char *host = box_endpoint_text(&endpoint);
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();

	g_strv_builder_add(all, host);
	if (spec->allow_hosts)
		g_strv_builder_addv(all, (const char **)spec->allow_hosts);
	g_auto(GStrv) texts = g_strv_builder_end(all), rules = box_host_rules_normalise(texts, error);

	if (rules)
		box_spec_set_network(spec, spec->network_implied ? BOX_NETWORK_LIST : spec->network_mode, rules);
	return rules != NULL;
}

/* A wheel carries its libraries beside the helpers. */
static bool share_program(struct box_spec *spec, const char *program, GError **error)
{
	g_autofree char *directory = g_path_get_dirname(program), *libraries = g_build_filename(directory, "lib", NULL);

	return mounts_add(spec, program, error) &&
	       (!g_file_test(libraries, G_FILE_TEST_IS_DIR) || mounts_add(spec, libraries, error));
}

bool remote_describe(const json_t *server, struct box_spec *spec, struct box_launch *launch, GError **error)
{
	g_autofree char *program = box_program_path("box-mcp-remote"), *headers = join_headers(server);
	const char *url = box_json_string(server, "url");

	if (!program)
		return box_fail(error, BOX_FAILED, "install box again", "the program box-mcp-remote is missing");
	/* The program needs this machine's libraries, and the headers are not for a provider. */
	g_clear_pointer(&spec->image, g_free);
	if (!mounts_show_system(spec)) {
		g_free(spec->backend);
		spec->backend = g_strdup("native");
	}
	g_strfreev(launch->argv);
	launch->argv = g_strdupv((char *[]){ program, NULL });
	launch->env = g_environ_setenv(launch->env, REMOTE_URL_VARIABLE, url, TRUE);
	launch->env = g_environ_setenv(launch->env, REMOTE_HEADERS_VARIABLE, headers, TRUE);
	return open_host(spec, url, error) && share_program(spec, program, error);
}
