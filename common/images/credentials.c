#include "common/images/credentials.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"
#include "common/base/text.h"
#include "common/images/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUB_KEY "https://index.docker.io/v1/"

enum {
	LONGEST_FILE = 16 << 20
};

/* Podman's order. A file that a variable names comes before one that is merely there. */
static GPtrArray *list_files(void)
{
	GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
	const char *runtime = box_getenv("XDG_RUNTIME_DIR"), *docker = box_getenv("DOCKER_CONFIG");

	if (box_getenv("REGISTRY_AUTH_FILE"))
		g_ptr_array_add(files, g_strdup(box_getenv("REGISTRY_AUTH_FILE")));
	if (docker)
		g_ptr_array_add(files, g_build_filename(docker, "config.json", NULL));
	g_ptr_array_add(files, runtime ? g_build_filename(runtime, "containers/auth.json", NULL)
				       : g_strdup_printf("/run/containers/%u/auth.json", getuid()));
	g_ptr_array_add(files, g_build_filename(g_get_user_config_dir(), "containers/auth.json", NULL));
	if (!docker)
		g_ptr_array_add(files, g_build_filename(g_get_home_dir(), ".docker/config.json", NULL));
	return files;
}

/* A key is HOST or HOST/NAMESPACE, or a URL, of which only the host counts. */
static char *normal_key(const char *key)
{
	const char *scheme_end = strstr(key, "://"), *start = scheme_end ? scheme_end + strlen("://") : key;
	size_t length = strcspn(start, "/");
	g_autofree char *host = g_ascii_strdown(start, (gssize)length);
	bool is_hub = g_str_equal(host, "index." BOX_DOCKER_HUB) || g_str_equal(host, "registry-1." BOX_DOCKER_HUB);

	return g_strconcat(is_hub ? BOX_DOCKER_HUB : host, scheme_end ? "" : start + length, NULL);
}

/* The member whose key covers most of HOST/REPOSITORY. */
static json_t *closest(json_t *members, const char *name)
{
	json_t *member, *best = NULL;
	size_t longest = 0;
	const char *key;

	json_object_foreach (members, key, member) {
		g_autofree char *prefix = normal_key(key);
		size_t length = strlen(prefix);

		if (length > longest && g_str_has_prefix(name, prefix) && (name[length] == '/' || !name[length])) {
			best = member;
			longest = length;
		}
	}
	return best;
}

static const char *field(const json_t *object, const char *key)
{
	const char *value = box_json_string(object, key);

	return value && *value ? value : NULL;
}

static json_t *from_entry(const json_t *entry, const char *path, GError **error)
{
	if (field(entry, "registrytoken"))
		return json_pack("{ss}", "registrytoken", field(entry, "registrytoken"));
	if (field(entry, "identitytoken"))
		return json_pack("{ss}", "identitytoken", field(entry, "identitytoken"));
	if (!field(entry, "auth"))
		return json_pack("{ss ss}", "username", field(entry, "username"), "password", field(entry, "password"));
	gsize length;
	g_autofree char *pair = (char *)g_base64_decode(field(entry, "auth"), &length);
	const char *colon = memchr(pair, ':', length);
	json_t *login = colon ? json_pack("{ss% ss%}", "username", pair, (size_t)(colon - pair), "password", colon + 1,
					  (size_t)(pair + length - colon - 1))
			      : NULL;

	if (!login)
		box_fail(error, BOX_BAD_CONFIG, "log in again", "the login in %s is not USER:PASSWORD in base64", path);
	return login;
}

/* What a helper writes may be secret, so none of it is shown. */
static json_t *from_helper(const char *helper, const char *server, const char *path, GError **error)
{
	g_autofree char *name = g_strconcat("docker-credential-", helper, NULL);
	g_autofree char *program = strchr(name, '/') ? NULL : g_find_program_in_path(name);
	BOX_AUTO_FD int input = memfd_create("server", MFD_CLOEXEC);
	struct box_spawning spawn = { (const char *[]){ program, "get", NULL }, BOX_SPAWN_FDS(input, -1, -1) };
	int status;

	if (!program) {
		box_fail(error, BOX_PROGRAM_NOT_FOUND, "install it, or take it out of that file and log in again",
			 "%s, which %s names, is not on PATH", name, path);
		return NULL;
	}
	if (input < 0 || pwrite(input, server, strlen(server), 0) < 0) {
		box_fail_errno(error, "cannot ask %s", name);
		return NULL;
	}
	g_autoptr(GString) output = box_spawn_and_wait(spawn, &status, error);

	if (!output || (status != 0 && strstr(output->str, "credentials not found")))
		return NULL;
	json_auto_t *answer = status == 0 ? json_loadb(output->str, output->len, 0, NULL) : NULL;
	const char *user = field(answer, "Username"), *secret = field(answer, "Secret");

	if (!answer)
		box_fail(error, BOX_FAILED, "to see why, run it with the argument `get` and the registry on its input",
			 "%s, which %s names, failed", name, path);
	return g_strcmp0(user, "<token>") == 0 ? json_pack("{ss}", "identitytoken", secret)
					       : json_pack("{ss ss}", "username", user, "password", secret);
}

static json_t *read_file(const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, LONGEST_FILE);
	json_error_t problem;

	if (!text) {
		/* Once root has used Podman, /run/containers is closed to others. */
		if (errno != ENOENT && errno != ENOTDIR && access(path, F_OK) == 0)
			box_fail_errno(error, "cannot read %s", path);
		return NULL;
	}
	const char *start = g_strstrip(text->str + box_bom_length(text->str, text->len));
	json_t *settings = json_loads(*start ? start : "{}", 0, &problem);

	/* The parser's message quotes the file. */
	if (!settings)
		box_fail(error, BOX_BAD_CONFIG, "mend it, or remove it and log in again",
			 "%s is not valid JSON, at line %d", path, problem.line);
	return settings;
}

static json_t *from_file(const char *path, const char *registry, const char *name, GError **error)
{
	json_auto_t *settings = read_file(path, error);
	const char *helper = json_string_value(closest(json_object_get(settings, "credHelpers"), registry))
				     ?: field(settings, "credsStore");
	json_t *login = NULL;

	if (helper && *helper)
		login = from_helper(helper, g_str_equal(registry, BOX_DOCKER_HUB) ? HUB_KEY : registry, path, error);
	return login ?: from_entry(closest(json_object_get(settings, "auths"), name), path, *error ? NULL : error);
}

json_t *box_credentials_find(const char *registry, const char *repository, GError **error)
{
	g_autoptr(GPtrArray) files = list_files();
	g_autofree char *host = normal_key(registry), *name = g_strconcat(host, "/", repository, NULL);
	g_autoptr(GError) first = NULL;

	for (guint i = 0; i < files->len; i++) {
		g_autoptr(GError) cause = NULL;
		json_t *login = from_file(files->pdata[i], host, name, &cause);

		if (login)
			return login;
		if (!first)
			first = g_steal_pointer(&cause);
	}
	if (first)
		g_propagate_error(error, g_steal_pointer(&first));
	return NULL;
}
