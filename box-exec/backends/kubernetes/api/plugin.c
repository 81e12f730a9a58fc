#include "box-exec/backends/kubernetes/api/plugin.h"

#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define GROUP "client.authentication.k8s.io"
/* Whatever a plugin prints may hold a secret, and box's errors reach models and chats. */
#define ASK_KUBECTL "run `kubectl version` in a terminal, to see what it says or to log in"

enum {
	PATIENCE_SEC = 45,
	LONGEST_OUTPUT = 1 << 20,
};

static json_t *describe_cluster(const json_t *cluster, const char *authority)
{
	g_autofree char *encoded = authority ? g_base64_encode((const guchar *)authority, strlen(authority)) : NULL;
	json_t *extension, *config = NULL;
	size_t i;

	json_array_foreach (json_object_get(cluster, "extensions"), i, extension)
		if (g_strcmp0(box_json_string(extension, "name"), GROUP "/exec") == 0)
			config = json_object_get(extension, "extension");
	return json_pack("{s:s*, s:s*, s:s*, s:s*, s:b, s:O*}", "server", kubeconfig_text(cluster, "server"),
			 "tls-server-name", kubeconfig_text(cluster, "tls-server-name"), "proxy-url",
			 kubeconfig_text(cluster, "proxy-url"), "certificate-authority-data", encoded,
			 "insecure-skip-tls-verify", kubeconfig_flag(cluster, "insecure-skip-tls-verify"), "config",
			 config);
}

static char **make_environment(const json_t *plugin, const json_t *cluster, const char *authority)
{
	json_auto_t *info =
		json_pack("{s:s, s:s?, s:{s:b, s:o*}}", "kind", "ExecCredential", "apiVersion",
			  box_json_string(plugin, "apiVersion"), "spec", "interactive", false, "cluster",
			  kubeconfig_flag(plugin, "provideClusterInfo") ? describe_cluster(cluster, authority) : NULL);
	g_autofree char *text = box_json_dump(info);
	char **env = g_get_environ();
	json_t *variable;
	size_t i;

	json_array_foreach (json_object_get(plugin, "env"), i, variable) {
		const char *name = kubeconfig_text(variable, "name");

		if (name && !strchr(name, '='))
			env = g_environ_setenv(env, name, box_json_string(variable, "value") ?: "", TRUE);
	}
	return g_environ_setenv(env, "KUBERNETES_EXEC_INFO", text, TRUE);
}

static bool lead_group(void *user G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setpgid(0, 0);
	return true;
}

static bool await_success(pid_t pid, const char *command, int cancel, GError **error)
{
	BOX_AUTO_FD int process = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd waits[] = { { process, POLLIN, 0 }, { cancel, POLLIN, 0 } };
	int status = -1;

	TEMP_FAILURE_RETRY(poll(waits, G_N_ELEMENTS(waits), PATIENCE_SEC * 1000));
	if (!waits[0].revents)
		kill(-pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (!waits[0].revents)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, ASK_KUBECTL,
				"the kubeconfig's plugin %s gave no credentials within %d s", command, PATIENCE_SEC);
	return status == 0 ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE, ASK_KUBECTL, "the kubeconfig's plugin %s failed with status %d",
			command, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static bool run(const json_t *plugin, char **env, int output, int cancel, GError **error)
{
	const char *command = kubeconfig_text(plugin, "command");
	g_autofree char *path = command ? g_find_program_in_path(command) : NULL;
	g_auto(GStrv) arguments = box_json_to_strv(json_object_get(plugin, "args"));
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	pid_t pid;

	if (!path)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE,
				kubeconfig_text(plugin, "installHint") ?: "install it, or put it on PATH",
				"the kubeconfig's plugin \"%s\" is not installed", command ?: "");
	if (g_strcmp0(box_json_string(plugin, "interactiveMode"), "Always") == 0)
		return box_fail(error, BOX_BAD_CONFIG,
				"set its interactiveMode to IfAvailable, and log in with kubectl",
				"the kubeconfig's plugin %s needs a terminal, and a session has none", command);
	g_strv_builder_add(builder, path);
	g_strv_builder_addv(builder, (const char **)arguments);
	g_auto(GStrv) argv = g_strv_builder_end(builder);
	const struct box_spawning spawning = { (const char *const *)argv,     env,
					       BOX_SPAWN_FDS(-1, output, -1), .death_signal = SIGKILL,
					       .prepare = lead_group,         .code = BOX_BACKEND_UNAVAILABLE };

	return box_spawn(&spawning, &pid, error) && await_success(pid, command, cancel, error);
}

static const char *find_fault(const json_t *plugin, const json_t *credential, gint64 *expiry)
{
	const json_t *status = json_object_get(credential, "status");
	const char *stamp = kubeconfig_text(status, "expirationTimestamp");
	g_autoptr(GDateTime) time = stamp ? g_date_time_new_from_iso8601(stamp, NULL) : NULL;
	bool has_certificate = kubeconfig_text(status, "clientCertificateData");

	*expiry = time ? g_date_time_to_unix(time) * G_USEC_PER_SEC : G_MAXINT64;
	if (g_strcmp0(box_json_string(credential, "kind"), "ExecCredential") != 0)
		return "no ExecCredential";
	if (g_strcmp0(box_json_string(credential, "apiVersion"), box_json_string(plugin, "apiVersion")) != 0)
		return "another apiVersion than the kubeconfig gives";
	if (has_certificate != !!kubeconfig_text(status, "clientKeyData"))
		return "only one of a certificate and its key";
	if (!has_certificate && !kubeconfig_text(status, "token"))
		return "neither a token nor a certificate";
	return stamp && !time ? "an expirationTimestamp that is no time" : NULL;
}

json_t *plugin_parse(const json_t *plugin, const GString *output, gint64 *expiry, GError **error)
{
	json_auto_t *credential = output ? json_loadb(output->str, output->len, 0, NULL) : NULL;
	const char *fault = find_fault(plugin, credential, expiry);

	if (!fault)
		return json_incref(json_object_get(credential, "status"));
	box_fail(error, BOX_BACKEND_UNAVAILABLE, ASK_KUBECTL, "the kubeconfig's plugin %s printed %s",
		 box_json_string(plugin, "command") ?: "", fault);
	return NULL;
}

json_t *plugin_run(const json_t *plugin, const json_t *cluster, const char *authority, int cancel, gint64 *expiry,
		   GError **error)
{
	g_auto(GStrv) env = make_environment(plugin, cluster, authority);
	/* Not a pipe, which an agent that the plugin leaves running would hold open. */
	BOX_AUTO_FD int output = memfd_create("credentials", MFD_CLOEXEC);

	if (!run(plugin, env, output, cancel, error))
		return NULL;
	lseek(output, 0, SEEK_SET);
	g_autoptr(GString) text = box_read_all(output, LONGEST_OUTPUT);

	return plugin_parse(plugin, text, expiry, error);
}
