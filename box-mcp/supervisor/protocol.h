/*
 * Between box and a hosted server's supervisor, in the frames of common/spec/frame.h. A connection carries one REQUEST
 * at a time:
 *
 *   {"op": "call", "server": ENTRY, "method", "params", "timeout_sec", "stays"}
 *   {"op": "start", "server": ENTRY}
 *   {"op": "stop"} or {"op": "show"}
 *
 * The supervisor sends ACCEPTED, a STDOUT frame for each progress notification, and a REPLY. Hanging up cancels the
 * call. A connection that is closed before ACCEPTED met a supervisor on its way out, and is to be made again.
 * A later call on a connection leaves out the entry, which is the supervisor's for life.
 * A caller that "stays" connected has its reply before the call is logged, so a NOTICE may follow the REPLY.
 *
 * A watcher sends {"op": "watch", "uris": {URI: true}, "level"}, and again whenever that changes. It starts nothing,
 * and gets no reply, but a STDOUT frame for each notification that is for no one call. A call's log messages come as
 * STDERR.
 *
 * If a call's params name a caller (MCP_META_CALLER), the server's requests and the responses to them
 * are ASIDE frames. One with only an "id" withdraws a request.
 */
#pragma once

#define SUPERVISOR_FLAG "--supervisor"
#define SUPERVISOR_SOCKET_SUFFIX ".mcp"
/* The method that tells a watcher that the server runs: at first, and after each start. */
#define SUPERVISOR_RUNNING "box/running"

/* The channel of a REPLY. The last two are added to the server's, and say what it has declared. */
enum {
	SUPERVISOR_OWN_REPLY = 0,    /* {"ok": ...} */
	SUPERVISOR_SERVER_REPLY = 1, /* the server's response, as it wrote it */
	SUPERVISOR_HAS_RESOURCES = 2,
	SUPERVISOR_HAS_TASKS = 4,
};
