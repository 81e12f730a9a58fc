#include "box-exec/keeper/network.h"

#include "box-exec/backends/select.h"
#include "box-exec/keeper/offline.h"
#include "box-exec/keeper/secrets.h"
#include "box-exec/keeper/state.h"
#include "box-exec/keeper/trust.h"
#include "box-exec/keeper/wall.h"
#include "box-exec/network/contract.h"
#include "common/audit/audit.h"
#include "common/base/child.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/spawn.h"
#include "common/settings/hosts.h"
#include "common/spec/secrets.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	START_PATIENCE_MS = 60000,
	GATHER_MS = 5,
	MOST_REFUSALS = 20,  /* in one result */
	MOST_AT_ONCE = 1024, /* more than the socket holds, yet a flood cannot keep the keeper from its timers */
};

static struct {
	pid_t pid;
	int reports;
	guint watch;
	struct listeners listeners; /* their descriptors only until the proxy has them */
} proxy = { .reports = -1 };

/* A listed name that was refused for its address needs a rule for that address. */
static void note_refusal(const struct box_endpoint *endpoint, const struct box_endpoint *address)
{
	g_autofree char *name = box_endpoint_text(endpoint), *rule = box_endpoint_text(address ? address : endpoint);
	struct command *command;
	GHashTableIter commands;

	/* A connection does not say whose it is, so every command that is running hears of it. */
	g_hash_table_iter_init(&commands, keeper.commands);
	while (g_hash_table_iter_next(&commands, NULL, (void **)&command)) {
		if (!command->refusals)
			command->refusals = json_object();
		if (!command->ended && json_object_size(command->refusals) < MOST_REFUSALS)
			json_object_set_new(command->refusals, name, json_string(rule));
	}
}

static bool read_endpoint(const json_t *report, const char *key, struct box_endpoint *endpoint)
{
	const char *host = box_json_string(report, key);

	return host && box_endpoint_set(endpoint, host, strlen(host), (guint16)box_json_int(report, "port"));
}

static bool take_decision(const json_t *report)
{
	struct box_endpoint endpoint, address;
	bool allowed = box_json_bool(report, "allowed"), resolved = read_endpoint(report, "address", &address);
	const char *reason = resolved ? "private_address" : "not_listed";

	if (!read_endpoint(report, "host", &endpoint))
		return false;
	if (!allowed)
		note_refusal(&endpoint, resolved ? &address : NULL);
	box_audit(keeper.sandbox.spec, "network",
		  json_pack("{ss si ss* ss* ss ss*}", "host", endpoint.host, "port", endpoint.port, "protocol",
			    box_json_string(report, "protocol"), "address", resolved ? address.host : NULL, "outcome",
			    allowed ? "allowed" : "refused", "reason", allowed ? NULL : reason));
	return true;
}

/* NULL, with EAGAIN if there is just none yet. */
static json_t *receive_report(void)
{
	char text[PROXY_LONGEST_REPORT];
	ssize_t length = recv(proxy.reports, text, sizeof(text), MSG_DONTWAIT);

	if (length < 0)
		return NULL;
	json_t *report = json_loadb(text, length, 0, NULL);

	errno = EPROTO;
	return report;
}

void network_take_decisions(void)
{
	for (int i = 0; proxy.reports >= 0 && i < MOST_AT_ONCE; i++) {
		json_auto_t *report = receive_report();

		if (!report && errno == EAGAIN)
			return;
		if (!take_decision(report)) {
			keeper_end("the next command starts a new one",
				   "the sandbox was ended, because its proxy is gone");
			return;
		}
	}
}

static gboolean on_reports(int fd, GIOCondition condition, void *user);

static gboolean on_gathered(void *user G_GNUC_UNUSED)
{
	proxy.watch = g_unix_fd_add(proxy.reports, G_IO_IN, on_reports, NULL);
	network_take_decisions();
	return G_SOURCE_REMOVE;
}

/* Logging waits a moment, so that it does not take the processor from the connection that is being made. */
static gboolean on_reports(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	proxy.watch = g_timeout_add(GATHER_MS, on_gathered, NULL);
	return G_SOURCE_REMOVE;
}

/* It gets none of the keeper's secrets, but for any in the host's proxy variables. */
static const char *const proxy_variables[] = { "http_proxy",  "https_proxy", "all_proxy",    "no_proxy",
					       "HTTP_PROXY",  "HTTPS_PROXY", "ALL_PROXY",    "NO_PROXY",
					       "RES_OPTIONS", "LOCALDOMAIN", "ASAN_OPTIONS", "UBSAN_OPTIONS",
					       NULL };

/* See box-exec/network/contract.h. */
static json_t *proxy_settings(const struct box_spec *spec)
{
	g_auto(GStrv) hosts = box_spec_hosts(spec);

	return json_pack("{so sb so so}", "allow_hosts", box_json_from_strv(hosts), "public",
			 spec->network_mode == BOX_NETWORK_PUBLIC, "secrets", secrets_for_gateway(spec), "authorities",
			 box_json_text(spec->authorities));
}

/* The two differ only in what they link: a TLS library takes longer to load than a sandbox takes to start. */
static const char *proxy_program(void)
{
	return keeper.sandbox.spec->secrets ? "box-exec-tls" : "box-exec-proxy";
}

static bool spawn_proxy(GError **error)
{
	g_auto(GStrv) env = box_environment_of(proxy_variables);
	json_auto_t *settings = proxy_settings(keeper.sandbox.spec);
	BOX_AUTO_FD int input = box_child_input(settings);
	BOX_AUTO_FD int theirs = -1;

	if (input < 0)
		return box_fail_errno(error, "cannot give %s its settings", proxy_program());
	return box_socket_pair(SOCK_SEQPACKET, &proxy.reports, &theirs, error) &&
	       box_spawn(&(struct box_spawning){ (const char *const[]){ proxy_program(), NULL }, env,
						 BOX_SPAWN_FDS(input, -1, -1, [PROXY_REPORTS] = theirs) },
			 &proxy.pid, error);
}

bool network_start(GError **error)
{
	struct sandbox *sandbox = &keeper.sandbox;
	const struct backend *backend = sandbox->backend;

	if (backend->shares_network && !box_spec_has_gateway(sandbox->spec))
		return sandbox->spec->network_mode == BOX_NETWORK_ON || wall_start(sandbox, NULL, error);
	if (!box_spec_has_gateway(sandbox->spec) || !backend_has_proxy(backend->name))
		return true;
	/* The proxy starts while its listeners are made. */
	if (!spawn_proxy(error) ||
	    !(backend->shares_network ? wall_start : backend->listen_for_proxy)(sandbox, &proxy.listeners, error))
		return false;
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ proxy.reports, POLLIN, 0 }, 1, START_PATIENCE_MS));
	json_auto_t *greeting = receive_report();

	if (!greeting)
		return box_fail(error, BOX_FAILED, "install box again", "%s did not start", proxy_program());
	if (!box_json_bool(greeting, "ok"))
		return box_error_from_json(greeting, error);
	if (sandbox->spec->secrets && !trust_install(sandbox, box_json_string(greeting, "authority"), error))
		return false;
	if (!listeners_send(proxy.reports, &proxy.listeners))
		return box_fail_errno(error, "cannot give %s its listeners", proxy_program());
	listeners_close(&proxy.listeners);
	proxy.watch = g_unix_fd_add(proxy.reports, G_IO_IN, on_reports, NULL);
	return true;
}

void network_stop(void)
{
	if (proxy.pid > 0) {
		if (shutdown(proxy.reports, SHUT_WR) == 0)
			TEMP_FAILURE_RETRY(poll(&(struct pollfd){ proxy.reports, 0, 0 }, 1, PROXY_LAST_BYTES_MS));
		kill(proxy.pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(proxy.pid, NULL, 0));
		network_take_decisions();
	}
	g_clear_handle_id(&proxy.watch, g_source_remove);
	box_close_fd(&proxy.reports);
	wall_stop();
	listeners_close(&proxy.listeners);
}

static bool lists_loopback(char *const *rules)
{
	struct box_host_rule rule;

	for (; *rules; rules++)
		if (box_host_rule_parse(*rules, &rule, NULL) && box_endpoint_is_loopback(&rule.endpoint))
			return true;
	return false;
}

/* Programs differ in which spelling they read, so a command that has been given one gets that in both. */
static void set_default(struct box_launch *launch, const char *lower, const char *fallback)
{
	g_autofree char *upper = g_ascii_strup(lower, -1);
	const char *given = g_environ_getenv(launch->env, g_environ_getenv(launch->env, lower) ? lower : upper);
	g_autofree char *value = g_strdup(given ? given : fallback);

	launch->env = g_environ_setenv(launch->env, lower, value, FALSE);
	launch->env = g_environ_setenv(launch->env, upper, value, FALSE);
}

void network_prepare(struct box_launch *launch)
{
	if (proxy.reports < 0)
		return;
	g_autofree char *url = g_strdup_printf("http://127.0.0.1:%d", PROXY_PORT);
	g_auto(GStrv) hosts = box_spec_hosts(keeper.sandbox.spec);
	bool to_loopback = lists_loopback(hosts);

	/* What a background job was refused earlier is not this command's. */
	network_take_decisions();
	secrets_prepare(launch);
	set_default(launch, "http_proxy", url);
	set_default(launch, "https_proxy", url);
	set_default(launch, "all_proxy", url);
	set_default(launch, "no_proxy", to_loopback ? "" : "localhost,127.0.0.1,::1");
	launch->env = g_environ_setenv(launch->env, "NODE_USE_ENV_PROXY", "1", FALSE);
	/* Java reads none of those, and JAVA_TOOL_OPTIONS would make every JVM print a line. */
	g_autofree char *java =
		g_strdup_printf("-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%d -Dhttps.proxyHost=127.0.0.1 "
				"-Dhttps.proxyPort=%d -Daether.connector.http.useSystemProperties=true%s",
				PROXY_PORT, PROXY_PORT, to_loopback ? " -Dhttp.nonProxyHosts=" : "");

	launch->env = g_environ_setenv(launch->env, "MAVEN_OPTS", java, FALSE);
}

/* NULL if every connection is caught. */
static json_t *describe_shortfall(void)
{
	const char *cause = g_strerror(proxy.listeners.cause);

	if (proxy.pid <= 0 || proxy.listeners.caught == CAUGHT_ALL)
		return NULL;
	if (proxy.listeners.caught == CAUGHT_NONE)
		return json_sprintf("programs that ignore the proxy variables reach nothing, because their connections "
				    "cannot be diverted (%s)",
				    cause);
	return json_sprintf("programs that ignore the proxy variables reach only %s, over IPv4, because nftables "
			    "cannot divert their connections (%s)",
			    keeper.sandbox.spec->network_mode == BOX_NETWORK_PUBLIC
				    ? "ports 22, 80, 443 and those of rules"
				    : "the ports of rules",
			    cause);
}

void network_describe(json_t *description)
{
	json_t *problem = describe_shortfall();

	if (problem)
		json_array_append_new(
			json_object_get(description, "warnings"),
			json_pack("{so ss}", "problem", problem, "fix",
				  "run `modprobe nft_tproxy`; a container engine must also grant NET_ADMIN"));
}

void network_describe_refusals(const struct command *command, json_t *result)
{
	g_autoptr(GString) names = g_string_new(NULL), flags = g_string_new(NULL);
	json_auto_t *hosts = json_array();
	const char *name;
	json_t *rule, *shortfall = command->exit.code != 0 ? describe_shortfall() : NULL;

	offline_describe(command, result);
	if (shortfall)
		json_object_set_new(result, "network_notice", shortfall);
	json_object_foreach (command->refusals, name, rule) {
		json_array_append_new(hosts, json_string(name));
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
		g_string_append_printf(flags, " --allow-host %s", json_string_value(rule));
	}
	if (proxy.pid > 0)
		json_object_set(result, "refused_hosts", hosts);
	if (!names->len)
		return;
	/* --allow-host alone would take the public network away. */
	json_object_set_new(
		result, "refusal",
		keeper.sandbox.spec->network_mode == BOX_NETWORK_PUBLIC
			? json_sprintf(
				  "the public network does not include %s; the operator can add --network public%s",
				  names->str, flags->str)
			: json_sprintf("the network allow-list refused %s; the operator can add%s", names->str,
				       flags->str));
}
