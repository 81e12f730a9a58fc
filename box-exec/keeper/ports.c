#include "box-exec/keeper/ports.h"

#include "box-exec/channels.h"
#include "box-exec/keeper/session.h"
#include "box-exec/network/contract.h"
#include "common/audit/audit.h"
#include "common/base/acceptor.h"
#include "common/serving/address.h"
#include "common/settings/hosts.h"
#include "common/settings/ports.h"
#include "common/spec/secrets.h"

#include <glib-unix.h>

enum {
	TOUCH_INTERVAL_US = 200000,
	LAST_ANSWERS_MS = 3000,
};

static struct published {
	struct box_port rule; /* with the port that was chosen */
	const char *text;     /* only while it is being published */
	struct box_acceptor acceptor;
} ports[BOX_MOST_PORTS];
static size_t count;
static guint watch;

static gboolean on_ready(int fd, GIOCondition condition, void *user);

/* Nothing more is read while box-init is behind, so a command never queues behind a flood. */
void ports_resume(void)
{
	bool behind = box_link_backlog(keeper.init) > 0;

	if (behind)
		g_clear_handle_id(&watch, g_source_remove);
	else if (!watch && channels_fd() >= 0)
		watch = g_unix_fd_add(channels_fd(), G_IO_IN, on_ready, NULL);
	for (size_t i = 0; i < count; i++) {
		if (channels_count() < CHANNELS_MOST && !keeper.end)
			box_acceptor_start(&ports[i].acceptor);
		else
			box_acceptor_stop(&ports[i].acceptor);
	}
}

static gboolean on_ready(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	channels_serve();
	ports_resume();
	return G_SOURCE_CONTINUE;
}

/* Bytes in either direction lead to a frame from here. */
static void send_as_use(enum box_frame_type type, guint32 channel, const void *payload, size_t length)
{
	keeper_send(type, channel, payload, length);
	if (!keeper.end && ABS(g_get_real_time() - keeper.last_used_at) > TOUCH_INTERVAL_US)
		session_touch();
}

static void take_client(int client, void *published)
{
	channels_open(client, ((struct published *)published)->rule.port);
	ports_resume();
}

bool ports_take_frame(const struct box_frame *frame, const char *payload)
{
	bool sound = (count > 0 || channels_answer) && channels_take_frame(frame, payload);

	ports_resume();
	return sound;
}

static bool is_met(const struct box_port *rule)
{
	for (const struct published *is = ports; is < ports + count; is++)
		if (is->rule.port == rule->port && g_str_equal(is->rule.host_address, rule->host_address) &&
		    (!rule->host_port || is->rule.host_port == rule->host_port))
			return true;
	return false;
}

/* The proxy listens on the sandbox's loopback for itself, for DNS, and for each rule that names the host's loopback. */
static bool leads_to_proxy(const struct box_spec *spec, int port)
{
	g_auto(GStrv) hosts = box_spec_hosts(spec);
	struct box_host_rule rule;

	if (!box_spec_has_gateway(spec))
		return false;
	for (char **text = hosts; *text; text++)
		if (box_host_rule_parse(*text, &rule, NULL) && box_endpoint_is_loopback(&rule.endpoint) &&
		    rule.endpoint.port == port)
			return true;
	return port == PROXY_PORT || port == PROXY_DNS_PORT;
}

static bool check_rule(const struct box_port *rule, GError **error)
{
	const struct box_abilities *backend = keeper.sandbox.abilities;
	enum box_network network = keeper.sandbox.spec->network_mode;

	if (count == BOX_MOST_PORTS)
		return box_fail(error, BOX_CAPACITY, NULL, "a sandbox can have at most %d", BOX_MOST_PORTS);
	/* The listener would take the server's place, and connect to itself. */
	if (rule->host_port == rule->port &&
	    (!backend->isolates || (network == BOX_NETWORK_ON && !backend->uses_image)))
		return box_fail(error, BOX_USAGE, "open that port as it is, or give the host's port another number",
				"the sandbox shares the host's network, so the port is the host's already");
	/* Whoever reached it would have the sandbox's hosts and secrets. */
	if (leads_to_proxy(keeper.sandbox.spec, rule->port))
		return box_fail(error, BOX_USAGE, "give the server another port", "the sandbox's proxy listens there");
	return true;
}

static void log_publishing(const struct box_port *rule, const GError *error)
{
	box_audit(keeper.sandbox.spec, "network",
		  box_audit_outcome(json_pack("{ss si ss si}", "action", "publish", "port", rule->port, "host_address",
					      rule->host_address, "host_port", rule->host_port),
				    error));
}

static bool open_port(const char *text, GError **error)
{
	struct box_port rule;

	if (!box_port_parse(text, &rule, error))
		return false;
	if (is_met(&rule))
		return true;
	int listener = check_rule(&rule, error) ? box_listen_tcp(rule.host_address, &rule.host_port, error) : -1;

	if (listener < 0) {
		if (!box_error_hint(*error) && !box_error_is(*error, BOX_CAPACITY))
			box_refine(error, BOX_FAILED,
				   "give --publish another port of the host's, or none for a free one");
		g_prefix_error(error, "cannot publish port %d: ", rule.port);
		log_publishing(&rule, *error);
		return false;
	}
	ports[count] = (struct published){ rule, text, { listener, take_client, &ports[count], 0 } };
	count++;
	return true;
}

static void close_from(size_t first)
{
	while (count > first) {
		box_acceptor_stop(&ports[--count].acceptor);
		close(ports[count].acceptor.listener);
	}
}

static void announce(const struct published *published, struct client *client)
{
	g_autofree char *authority = box_port_authority(&published->rule);
	g_autofree char *text = g_strdup_printf("port %d is published at http://%s/", published->rule.port, authority);

	log_publishing(&published->rule, NULL);
	if (client)
		box_link_send(client->link, BOX_FRAME_PUBLISHED, 0, text, strlen(text));
}

bool ports_publish(char *const *rules, struct client *client, GError **error)
{
	size_t before = count;

	for (; rules && *rules; rules++) {
		if (!open_port(*rules, error)) {
			close_from(before);
			return false;
		}
	}
	channels_send = send_as_use;
	for (struct published *added = ports + before; added < ports + count; added++) {
		box_ports_add(&keeper.sandbox.spec->publish, added->text);
		announce(added, client);
	}
	if (count == before || !keeper.init)
		return true;
	ports_resume();
	return session_save(error);
}

json_t *ports_describe(void)
{
	json_t *list = json_array();

	for (const struct published *is = ports; is < ports + count; is++)
		json_array_append_new(list, json_pack("{si ss si}", "port", is->rule.port, "host_address",
						      is->rule.host_address, "host_port", is->rule.host_port));
	return list;
}

static gboolean on_time_up(void *timer)
{
	*(guint *)timer = 0;
	return G_SOURCE_REMOVE;
}

/* What a server wrote before it exited may still be in the sandbox's buffers. */
static void await_last_answers(void)
{
	guint timer = g_timeout_add(LAST_ANSWERS_MS, on_time_up, &timer);

	ports_resume();
	while (timer && !keeper.lost && channels_are_delivering())
		g_main_context_iteration(NULL, TRUE);
	g_clear_handle_id(&timer, g_source_remove);
}

void ports_stop(void)
{
	if (channels_count() > 0 && !keeper.sandbox.spec->session && g_hash_table_size(keeper.commands) == 0)
		await_last_answers();
	close_from(0);
	g_clear_handle_id(&watch, g_source_remove);
	channels_close_all();
}
