#include "box-mcp/servers/registry.h"

#include "box-mcp/servers/remote.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

enum {
	FIRST_VERSION = 1,
	VERSION = 2, /* adds remote servers */
	MAX_BYTES = 16 << 20,
	SETTLED_SEC = 2, /* a file system's clock may be too coarse to tell a younger file from its next version */
};

char *registry_place(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *tenant = NULL, *root = box_private_path();

	if (!box_choose_tenant(tenant_flag, &tenant, error))
		return NULL;
	return tenant ? g_build_filename(root, "mcp", "tenants", tenant, name, NULL)
		      : g_build_filename(root, "mcp", name, NULL);
}

char *registry_path(const char *tenant_flag, GError **error)
{
	return registry_place("servers.json", tenant_flag, error);
}

bool registry_check_name(const char *name, GError **error)
{
	size_t length = strspn(name, REGISTRY_NAME_CHARACTERS);

	if (g_ascii_isalnum(*name) && !name[length] && length <= REGISTRY_MAX_NAME && !strstr(name, "__") &&
	    name[length - 1] != '_')
		return true;
	return box_fail(error, BOX_USAGE,
			"use up to 64 ASCII letters, digits, - and _; start with a letter or digit, and have no _ at "
			"the end or beside another",
			"\"%s\" cannot be a server's name", name);
}

static bool is_sound(json_t *servers)
{
	const char *name;
	json_t *server;

	json_object_foreach (servers, name, server) {
		g_autoptr(GError) bad_name = NULL;

		if (!registry_check_name(name, &bad_name) ||
		    !(json_is_string(json_array_get(json_object_get(server, "command"), 0)) ||
		      (remote_is(server) && json_is_array(json_object_get(server, "command")))))
			return false;
	}
	return json_is_object(servers);
}

static json_t *parse(const GString *text, const char *path, GError **error)
{
	static const char hint[] = "mend the file, or move it away and add the servers again";
	json_error_t cause;
	json_auto_t *registry = json_loadb(text->str, text->len, 0, &cause);
	json_t *servers = json_object_get(registry, "servers");

	/* jansson's own message would quote the file, which holds secrets. */
	if (!registry)
		box_fail(error, BOX_BAD_CONFIG, hint, "%s is not valid JSON at line %d", path, cause.line);
	else if (box_json_int(registry, "version") > VERSION)
		box_fail(error, BOX_BAD_CONFIG, "upgrade box", "%s was written by a newer version of box", path);
	else if (box_json_int(registry, "version") < FIRST_VERSION || !is_sound(servers))
		box_fail(error, BOX_BAD_CONFIG, hint, "%s is not a registry of MCP servers", path);
	else
		return json_incref(servers);
	return NULL;
}

json_t *registry_load(const char *tenant_flag, GError **error)
{
	g_autofree char *path = registry_path(tenant_flag, error);

	if (!path)
		return NULL;
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_BYTES);

	if (text)
		return parse(text, path, error);
	if (errno == ENOENT)
		return json_object();
	box_fail_errno(error, "cannot read %s", path);
	return NULL;
}

json_t *registry_view(const char *tenant_flag, GError **error)
{
	static json_t *servers;
	static struct stat known;
	g_autofree char *path = registry_path(tenant_flag, error);
	struct stat st;

	if (!path)
		return NULL;
	if (stat(path, &st) < 0 || time(NULL) - st.st_ctime < SETTLED_SEC)
		return registry_load(tenant_flag, error);
	if (!servers || st.st_dev != known.st_dev || st.st_ino != known.st_ino || st.st_ctime != known.st_ctime) {
		json_decref(servers);
		servers = registry_load(tenant_flag, error);
		known = st;
	}
	return json_incref(servers);
}

bool registry_refuse_unknown(json_t *servers, const char *name, GError **error)
{
	g_autoptr(GString) hint = g_string_new(NULL);
	const char *known;
	json_t *server;

	json_object_foreach (servers, known, server)
		g_string_append_printf(hint, "%s%s", hint->len ? ", " : "the servers are ", known);
	return box_fail(error, BOX_NOT_FOUND, hint->len ? hint->str : "add one with `box mcp add`",
			"there is no MCP server \"%s\"", name);
}

json_t *registry_find(const char *name, const char *tenant_flag, GError **error)
{
	json_auto_t *servers = registry_view(tenant_flag, error);
	json_t *server = json_object_get(servers, name);

	if (servers && !server)
		registry_refuse_unknown(servers, name, error);
	return json_incref(server);
}

int registry_open_directory(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *root = box_private_path(), *path = registry_place(name, tenant_flag, error);
	BOX_AUTO_FD int guard = path ? box_open_private_directory(root, error) : -1;

	return guard < 0 ? -1 : box_open_private_directory(path, error);
}

/* The oldest format that holds them, so that an older box can share the file for as long as possible. */
static int version_for(json_t *servers)
{
	const char *name;
	json_t *server;

	json_object_foreach (servers, name, server)
		if (remote_is(server))
			return VERSION;
	return FIRST_VERSION;
}

static bool save(json_t *servers, const char *tenant_flag, GError **error)
{
	json_auto_t *registry = json_pack("{si sO}", "version", version_for(servers), "servers", servers);
	g_autofree char *json = json_dumps(registry, JSON_INDENT(2) | JSON_SORT_KEYS);
	g_autofree char *text = g_strconcat(json, "\n", NULL), *path = registry_path(tenant_flag, error);

	if (!path)
		return false;
	if (strlen(text) > MAX_BYTES)
		return box_fail(error, BOX_TOO_LARGE, NULL, "%s would be over its limit of %d MiB", path,
				MAX_BYTES >> 20);
	if (g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600,
				     error))
		return true;
	g_prefix_error(error, "cannot save the registry: ");
	return false;
}

bool registry_change(bool (*change)(json_t *servers, void *user, GError **error), void *user, const char *tenant_flag,
		     GError **error)
{
	BOX_AUTO_FD int directory = registry_open_directory(NULL, tenant_flag, error);

	if (directory < 0)
		return false;
	BOX_AUTO_FD int lock = openat(directory, "servers.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (lock < 0 || flock(lock, LOCK_EX) < 0)
		return box_fail_errno(error, "cannot lock the registry of MCP servers");
	json_auto_t *servers = registry_load(tenant_flag, error);

	return servers && change(servers, user, error) && save(servers, tenant_flag, error);
}
