/* The supervisor of one hosted server: a process that outlives its clients, behind a socket. */
#pragma once

/* The main function of `box-mcp --supervisor NAME SOCKET TENANT CONFIG`. The last two may be empty. */
int supervisor_main(char **arguments);
