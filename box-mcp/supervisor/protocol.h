/*
 * Between box and a hosted server's supervisor, in the frames of common/spec/frame.h. A connection carries one REQUEST:
 *
 *   {"op": "call", "server": ENTRY, "method", "params", "timeout_sec"}
 *   {"op": "start", "server": ENTRY}
 *   {"op": "stop"} or {"op": "show"}
 *
 * The supervisor sends ACCEPTED, a STDOUT frame for each progress notification, and a REPLY. Hanging up cancels the
 * call. A connection that is closed before ACCEPTED met a supervisor on its way out, and is to be made again.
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

/* The channel of a REPLY. */
enum {
	SUPERVISOR_OWN_REPLY,    /* {"ok": ...} */
	SUPERVISOR_SERVER_REPLY, /* the server's response, as it wrote it */
	SUPERVISOR_LINKED_REPLY, /* the same, from a server that has resources */
};
