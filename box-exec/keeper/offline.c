#include "box-exec/keeper/offline.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <fcntl.h>

enum {
	LONGEST_TABLE = 64 << 10
};

/* A protocol has two lines that start alike: the counters' names, and then their values. */
static guint64 find_counter(char *const *lines, const char *protocol, const char *name)
{
	while (*lines && !g_str_has_prefix(*lines, protocol))
		lines++;
	if (!lines[0] || !lines[1])
		return 0;
	g_auto(GStrv) names = g_strsplit(lines[0], " ", -1), values = g_strsplit(lines[1], " ", -1);

	for (size_t i = 0; names[i] && values[i]; i++)
		if (g_str_equal(names[i], name))
			return g_ascii_strtoull(values[i], NULL, 10);
	return 0;
}

/*
 * With the network off, an address outside has no route, and a name is asked of the resolver's default, the loopback,
 * where nobody answers. With the public one, what the gateway does not hear of is a closed port of the sandbox's own.
 */
static bool has_new_attempts(void)
{
	static guint64 seen;
	g_autofree char *path = g_strdup_printf("/proc/%d/net/snmp", keeper.sandbox.init);
	g_autoptr(GString) table = box_read_at(AT_FDCWD, path, LONGEST_TABLE);

	if (!table)
		return false;
	g_auto(GStrv) lines = g_strsplit(table->str, "\n", -1);
	guint64 before = seen;

	if (keeper.sandbox.spec->network_mode == BOX_NETWORK_PUBLIC)
		seen = find_counter(lines, "Tcp:", "AttemptFails");
	else
		seen = find_counter(lines, "Ip:", "OutNoRoutes") + find_counter(lines, "Udp:", "NoPorts");
	return seen > before;
}

static gboolean on_next_turn(void *user G_GNUC_UNUSED)
{
	has_new_attempts();
	return G_SOURCE_REMOVE;
}

void offline_note_exit(struct command *command)
{
	const struct sandbox *sandbox = &keeper.sandbox;
	enum box_network mode = sandbox->spec->network_mode;

	if ((mode != BOX_NETWORK_OFF && mode != BOX_NETWORK_PUBLIC) || !sandbox->init ||
	    !box_json_bool(keeper.enforcement, "isolated"))
		return;
	if (command->exit.code != 0)
		command->tried_network = has_new_attempts();
	/* The next command is not to answer for this one, however busy the loop. The reply need not wait for that. */
	else if (sandbox->spec->session)
		g_idle_add_full(G_PRIORITY_DEFAULT, on_next_turn, NULL, NULL);
}

void offline_describe(const struct command *command, json_t *result)
{
	if (!command->tried_network)
		return;
	if (keeper.sandbox.spec->network_mode == BOX_NETWORK_PUBLIC) {
		json_object_set_new(
			result, "network_notice",
			json_string(
				"a connection to localhost, which is the sandbox's own, was refused; for a service of "
				"this machine, the operator can give --network public --allow-host localhost:PORT"));
		return;
	}
	const struct box_profile *profile = box_profile_find(keeper.sandbox.spec->profile);
	const char *remedy = profile && profile->locked
				     ? "the profile locks it off"
				     : "the operator can give --allow-host HOST, or --network public";

	json_object_set_new(result, "network_notice",
			    json_sprintf("the command tried to use the network, which is off; %s", remedy));
}
