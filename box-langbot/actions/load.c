#include "box-langbot/actions/load.h"

#include "box-langbot/rpc/connection.h"
#include "box-langbot/rpc/framing.h"
#include "box-langbot/sessions/settings.h"
#include "common/settings/config.h"

#define HINT "try again when some are answered"

enum {
	MAX_CALLS = 128,
	MAX_WEIGHT = 4 * MAX_MESSAGE,
	CALLS_PER_SESSION = 2, /* more, in admission mode */
	MAX_TENANT_CALLS = 16,
	MAX_TENANT_WEIGHT = MAX_MESSAGE,
};

bool load_check_connection(const struct call *call, bool urgent, GError **error)
{
	const struct connection *connection = call->connection;
	size_t most = MAX_CALLS, factor = urgent ? 2 : 1;

	if (settings_admission_is_on())
		most += CALLS_PER_SESSION * box_config_int("limits.max_sessions");
	return (connection->calls <= most * factor && connection->weight <= MAX_WEIGHT * factor) ||
	       box_fail(error, BOX_CAPACITY, HINT, "the connection is busy with %zu requests", connection->calls - 1);
}

bool load_check_tenant(const struct call *call, GError **error)
{
	if (!call->tenant || !settings_admission_is_on())
		return true;
	size_t weight, others = calls_count_siblings(call, &weight);

	/* However large, one tenant's answers must not be enough to close the connection of all. */
	call->connection->spare_backlog = (size_t)MAX_TENANT_CALLS * MAX_MESSAGE;
	return (others < MAX_TENANT_CALLS && weight <= MAX_TENANT_WEIGHT) ||
	       box_fail(error, BOX_CAPACITY, HINT, "this workspace is busy with %zu requests", others);
}
