/* One connection from the sandbox: a CONNECT or SOCKS5 tunnel, or a single HTTP request. */
#pragma once

void connection_serve(int client);
