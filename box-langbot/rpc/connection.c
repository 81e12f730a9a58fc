#include "box-langbot/rpc/connection.h"

#include "box-langbot/rpc/framing.h"
#include "box-langbot/rpc/transfer.h"

enum {
	/* Reading stops at the first. Only the answers to calls that were already running can lead to the second. */
	PAUSE_BACKLOG = 1024 * 1024,
	MAX_BACKLOG = 4 * MAX_MESSAGE,
};

void connection_drop(struct connection *connection, const GError *why)
{
	if (connection->dropped)
		return;
	connection->dropped = true;
	connection->transport->drop(connection->user, why);
}

void connection_drained(struct connection *connection)
{
	connection->transport->pause(connection->user, false);
}

void connection_send(struct connection *connection, const char *text)
{
	g_autoptr(GError) error = NULL;

	if (!connection || connection->dropped)
		return;
	connection->transport->send(connection->user, text, strlen(text));
	size_t backlog = connection->transport->backlog(connection->user);

	if (backlog > MAX_BACKLOG + connection->spare_backlog) {
		box_fail(&error, BOX_TOO_LARGE, NULL, "the client has left %zu bytes of answers unread", backlog);
		connection_drop(connection, error);
	} else if (backlog > PAUSE_BACKLOG) {
		connection->transport->pause(connection->user, true);
	}
}

struct connection *connection_new(const struct transport *transport, void *user, bool authenticated)
{
	struct connection *connection = g_new(struct connection, 1);

	*connection = (struct connection){
		.transport = transport,
		.user = user,
		.transfers = transfers_new(),
		.authenticated = authenticated,
	};
	return connection;
}

void connection_free(struct connection *connection)
{
	g_hash_table_unref(connection->transfers);
	g_free(connection);
}
