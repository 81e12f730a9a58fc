#include "box-exec/backends/docker/endpoint.h"

#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define DEFAULT_SOCKET "/var/run/docker.sock"

enum {
	LONGEST_FILE = 16 << 20
};

/* The first that this user may use; failing that, one whose refusal is worth explaining. */
static char *find_socket(void)
{
	g_autofree char *rootless = g_build_filename(g_get_user_runtime_dir(), "docker.sock", NULL);
	g_autofree char *podman = g_build_filename(g_get_user_runtime_dir(), "podman/podman.sock", NULL);
	const char *const sockets[] = { rootless, DEFAULT_SOCKET, podman, "/run/podman/podman.sock" };

	for (const int *mode = (const int[]){ W_OK, F_OK, -1 }; *mode >= 0; mode++)
		for (size_t i = 0; i < G_N_ELEMENTS(sockets); i++)
			if (access(sockets[i], *mode) == 0)
				return g_strconcat("unix://", sockets[i], NULL);
	return g_strdup("unix://" DEFAULT_SOCKET);
}

/* This program does not run in the caller's directory, so a relative path would name something else. */
static char *directory_in(const char *name, GError **error)
{
	const char *path = box_getenv(name);

	if (path && !g_path_is_absolute(path)) {
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "give its whole path", "%s=%s is a relative path", name, path);
		return NULL;
	}
	return path ? g_strdup(path) : g_build_filename(g_get_home_dir(), ".docker", NULL);
}

/* An empty file counts as an empty object. The parser's own message is not used, since it could quote a password. */
static json_t *read_json(const char *path, const char **cause)
{
	g_autoptr(GString) file = box_read_at(AT_FDCWD, path, LONGEST_FILE);

	*cause = file ? "it is not JSON" : g_strerror(errno);
	if (!file)
		return NULL;
	char *text = file->str + box_bom_length(file->str, file->len);

	return *g_strstrip(text) ? json_loads(text, JSON_DISABLE_EOF_CHECK, NULL) : json_object();
}

/* Like Docker's client, this warns of a file that it cannot read, as `sudo docker login` leaves, and goes on. */
static char *current_context(const char *config_directory)
{
	g_autofree char *path = g_build_filename(config_directory, "config.json", NULL);
	const char *cause;

	if (access(path, F_OK) < 0 && errno == ENOENT)
		return NULL;
	json_auto_t *config = read_json(path, &cause);
	const char *name = box_json_string(config, "currentContext");

	if (!config) {
		g_autofree char *problem =
			g_strdup_printf("cannot read Docker's current context in %s: %s", path, cause);

		provider_warn(problem, "mend that file, or set DOCKER_CONTEXT or DOCKER_HOST");
	}
	return name && *name ? g_strdup(name) : NULL;
}

static bool from_context(struct endpoint *endpoint, const char *config_directory, const char *name, GError **error)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
	g_autofree char *path = g_build_filename(config_directory, "contexts/meta", digest, "meta.json", NULL);
	g_autofree char *tls = g_build_filename(config_directory, "contexts/tls", digest, "docker", NULL);
	const char *cause;
	json_auto_t *context = read_json(path, &cause);
	const json_t *docker = json_object_get(json_object_get(context, "Endpoints"), "docker");
	const char *host = box_json_string(docker, "Host");

	if (!host)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "choose one that `docker context ls` lists",
				"cannot use the Docker context \"%s\": %s: %s", name, path,
				context ? "it names no engine" : cause);
	endpoint->address = g_strdup(*host ? host : "unix://" DEFAULT_SOCKET);
	endpoint->origin = g_strdup_printf("the Docker context \"%s\"", name);
	endpoint->trust = box_json_bool(docker, "SkipTLSVerify") ? TRUST_ANYONE : TRUST_OWN_CA_OR_SYSTEM;
	if (endpoint->trust == TRUST_ANYONE || access(tls, F_OK) == 0 || errno != ENOENT)
		endpoint->certificates = g_steal_pointer(&tls);
	return true;
}

static bool from_variables(struct endpoint *endpoint, GError **error)
{
	const char *host = box_getenv("DOCKER_HOST");

	endpoint->address = g_strconcat(strchr(host, '/') ? "" : "tcp://", host, NULL);
	endpoint->origin = g_strdup("DOCKER_HOST");
	if (!g_str_has_prefix(endpoint->address, "tcp://") ||
	    !(box_getenv("DOCKER_TLS_VERIFY") || box_getenv("DOCKER_TLS")))
		return true;
	endpoint->trust = box_getenv("DOCKER_TLS_VERIFY") ? TRUST_OWN_CA : TRUST_ANYONE;
	endpoint->certificates =
		directory_in(box_getenv("DOCKER_CERT_PATH") ? "DOCKER_CERT_PATH" : "DOCKER_CONFIG", error);
	return endpoint->certificates != NULL;
}

/* Docker's manual puts DOCKER_CONTEXT before DOCKER_HOST, but its client does not. */
bool endpoint_find(struct endpoint *endpoint, GError **error)
{
	if (box_getenv("DOCKER_HOST"))
		return from_variables(endpoint, error);
	g_autofree char *directory = directory_in("DOCKER_CONFIG", error);

	if (!directory)
		return false;
	g_autofree char *context =
		box_getenv("DOCKER_CONTEXT") ? g_strdup(box_getenv("DOCKER_CONTEXT")) : current_context(directory);

	if (context && !g_str_equal(context, "default"))
		return from_context(endpoint, directory, context, error);
	endpoint->address = context ? g_strdup("unix://" DEFAULT_SOCKET) : find_socket();
	return true;
}

void endpoint_clear(struct endpoint *endpoint)
{
	g_free(endpoint->address);
	g_free(endpoint->origin);
	g_free(endpoint->certificates);
}
