/*
 * Between box and a hosted server's supervisor, in the frames of common/spec/frame.h. A connection carries one REQUEST:
 *
 *   {"op": "call", "server": ENTRY, "method", "params", "timeout_sec"}
 *   {"op": "start", "server": ENTRY}
 *   {"op": "stop"} or {"op": "show"}
 *
 * The supervisor sends ACCEPTED, a STDOUT frame for each progress notification, and a REPLY. Hanging up cancels the
 * call. A connection that is closed before ACCEPTED met a supervisor on its way out, and is to be made again.
 */
#pragma once

#define HOST_FLAG "--supervisor"
#define HOST_SOCKET_SUFFIX ".mcp"

/* The channel of a REPLY. */
enum {
	HOST_OWN_REPLY,   /* {"ok": ...} */
	HOST_SERVER_REPLY /* the server's response, as it wrote it */
};

/* The main function of `box-mcp --supervisor NAME SOCKET TENANT CONFIG`. The last two may be empty. */
int host_main(char **arguments);
